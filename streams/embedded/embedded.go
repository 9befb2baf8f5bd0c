// Package embedded runs a NATS server with JetStream inside this process.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
)

const (
	readyTimeout = 30 * time.Second
	// The monitoring pages remember this many closed connections. At the default
	// of 10,000, each run of a command would add to memory for weeks.
	closedClients = 500
)

// Config says where a server listens and keeps its data.
type Config struct {
	// Listen is the host:port for clients. Port 0 picks a free one, and the
	// default is a free port on loopback.
	Listen string
	// MonitorListen is the host:port of the server's HTTP monitoring pages.
	// Empty means none.
	MonitorListen string
	// DataDir is created if need be. Only one server can use it at a time.
	DataDir string
	// File is a NATS config file with TLS, users and limits. It is optional.
	File string
	// Checked names streams of which the start checks each record, since a damaged one
	// could hang it. Their files are cut short at any damage, so their records should
	// be kept elsewhere too.
	Checked []string
	// Logger and Registerer may be nil.
	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

// A Server is a running NATS server.
type Server struct {
	nats   *server.Server
	url    string
	own    []nats.Option
	closed sync.Once

	disk         *diskWatch
	stopWatching context.CancelFunc
	watching     sync.WaitGroup
}

// Start returns once the server accepts clients.
func Start(cfg Config) (*Server, error) {
	opts, err := cfg.options()
	if err != nil {
		return nil, err
	}
	password := addOwnUser(opts)
	lock, err := lockFolder(cfg.DataDir)
	if err != nil {
		return nil, err
	}
	// The server's default goes by what is free, so a start on a full disk would
	// leave it no room for good.
	if size, _, known := volumeOf(cfg.DataDir); known && opts.JetStreamMaxStore <= 0 {
		opts.JetStreamMaxStore = size / 4 * 3
	}
	ns, err := server.NewServer(opts)
	if err == nil {
		err = distrustIndexes(opts.StoreDir, cfg.Checked)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("embedded NATS: %w", err), lock.Close())
	}
	ctx, stopWatching := context.WithCancel(context.Background())
	s := &Server{nats: ns, stopWatching: stopWatching}
	if cfg.File != "" {
		s.own = append(s.own, nats.InProcessServer(ns))
	}
	if password != "" {
		s.own = append(s.own, nats.UserInfo(ownUser, password))
	}
	log := newLogger(cfg.Logger)
	s.disk = newDiskWatch(ns, opts, lock, log, cfg.Registerer)
	ns.SetLogger(log, false, false)

	// The server tells only its logger that it could not start.
	ns.Start()
	err = log.started()
	if err == nil && !ns.ReadyForConnections(readyTimeout) {
		err = fmt.Errorf("not ready after %v", readyTimeout)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("embedded NATS: %w", err)
	}
	s.url = ns.ClientURL()
	s.watching.Go(func() { s.disk.run(ctx) })
	return s, nil
}

// URL returns the address that clients connect to, such as nats://127.0.0.1:4222.
func (s *Server) URL() string { return s.url }

// Addr returns the bound host:port for clients.
func (s *Server) Addr() string {
	_, addr, _ := strings.Cut(s.url, "://")
	return addr
}

// Own returns what this process connects with. It has every permission, and
// needs no certificate, whatever the config file asks of others.
func (s *Server) Own() (url string, options []nats.Option) { return "nats://" + s.Addr(), s.own }

// MonitorAddr returns the bound host:port of the monitoring pages, or "".
func (s *Server) MonitorAddr() string {
	if addr := s.nats.MonitorAddr(); addr != nil {
		return addr.String()
	}
	return ""
}

// Close stops the server and frees its ports and folder. It may be called twice.
func (s *Server) Close() {
	s.closed.Do(func() {
		s.stopWatching()
		s.watching.Wait()
		s.nats.Shutdown()
		s.nats.WaitForShutdown()
		_ = s.disk.lock.Close() // At worst the lock lasts until the process ends.
	})
}

func (cfg Config) options() (*server.Options, error) {
	if cfg.DataDir == "" {
		return nil, errors.New("embedded NATS needs a data folder")
	}
	opts, err := readFile(cfg.File)
	if err != nil {
		return nil, err
	}
	opts.Host, opts.Port = "127.0.0.1", server.RANDOM_PORT
	opts.NoSigs = true // The process decides the order of its own shutdown.
	opts.JetStream, opts.StoreDir = true, cfg.DataDir
	opts.SyncAlways = true // The default syncs every two minutes, so a power cut could undo a rule.
	opts.MaxClosedClients = cmp.Or(opts.MaxClosedClients, closedClients)
	if cfg.Listen != "" {
		if opts.Host, opts.Port, err = splitAddr(cfg.Listen); err != nil {
			return nil, fmt.Errorf("embedded NATS: %w", err)
		}
	}
	if cfg.MonitorListen != "" {
		if opts.HTTPHost, opts.HTTPPort, err = splitAddr(cfg.MonitorListen); err != nil {
			return nil, fmt.Errorf("embedded NATS monitoring: %w", err)
		}
	}
	return opts, nil
}

// splitAddr reads an address as net.Listen does. To the server itself, port 0
// means its default port, and no monitoring host means the clients' host.
func splitAddr(addr string) (host string, port int, err error) {
	tcp, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return "", 0, err
	}
	host, port = server.DEFAULT_HOST, server.RANDOM_PORT
	if tcp.IP != nil {
		host = tcp.IP.String()
	}
	if tcp.Port != 0 {
		port = tcp.Port
	}
	return host, port, nil
}

// lockFolder keeps a second server, which would corrupt the store, out of dir.
// The system drops the lock when its process dies, so a crash leaves none behind.
func lockFolder(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("data folder: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("data folder %s is in use by another process", dir)
	}
	return lock, nil
}
