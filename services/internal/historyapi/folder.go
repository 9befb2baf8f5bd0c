package historyapi

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
)

// folderPatience is how long every copy of history has to answer.
const folderPatience = 2 * time.Second

// ErrOtherFolder means that history runs, and no copy of it uses the folder.
var ErrOtherFolder = errors.New("the history that runs on this NATS uses another folder")

// ClaimFolder answers CheckFolder until stop is called. Every copy answers.
func ClaimFolder(nc *nats.Conn, id func() string) (stop func(), _ error) {
	sub, err := nc.Subscribe(folderSubject, func(m *nats.Msg) {
		_ = m.Respond(strconv.AppendBool(nil, len(m.Data) > 0 && string(m.Data) == id())) // The asker gives up by itself.
	})
	return func() { _ = sub.Unsubscribe() }, err
}

// CheckFolder returns nil if a running history uses the folder with this ID.
func (c *Client) CheckFolder(ctx context.Context, id string) error {
	inbox, err := c.nc.SubscribeSync(c.nc.NewInbox())
	if err != nil {
		return err
	}
	defer func() { _ = inbox.Unsubscribe() }() // fails only on a closed connection
	if err := c.nc.PublishRequest(folderSubject, inbox.Subject, []byte(id)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, folderPatience)
	defer cancel()
	for verdict := ErrNoHistory; ; verdict = ErrOtherFolder {
		answer, err := inbox.NextMsgWithContext(ctx)
		if err != nil {
			return verdict
		}
		if string(answer.Data) == "true" {
			return nil
		}
	}
}
