package main

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/grl/grl/services/internal/apptest"
)

const secret = "hunter2"

func tempFile(t *testing.T, text string) string {
	t.Helper()
	return apptest.TempFile(t, "file", text)
}

func (l *launched) expectNo(t *testing.T, secret string) {
	t.Helper()
	if said := l.stdout.String() + l.stderr.String(); strings.Contains(said, secret) {
		t.Errorf("the secret shows:\n%s", said)
	}
}

func newNKey(t *testing.T) (public, seed string) {
	t.Helper()
	pair, err := nkeys.CreateUser()
	if err != nil {
		t.Fatal(err)
	}
	public, _ = pair.PublicKey() // Neither fails on a new pair.
	private, _ := pair.Seed()
	return public, string(private)
}

func TestOpenListenersStayOnLoopback(t *testing.T) {
	standalone := launchStandalone(t, t.TempDir())
	t.Setenv("GRL_NATS", standalone.stderr.Addr(t, "nats"))
	for variable, value := range map[string]string{
		"ZONE": "us/a", "REGION": "us", "SERVICE": "maps", "UPSTREAM": "http://" + standalone.stderr.Addr(t, "admin"), "DATA": t.TempDir(),
		"LISTEN": anyPort, "ADMIN": anyPort, "GRPC_LISTEN": anyPort, "NATS_LISTEN": anyPort, "MONITOR_LISTEN": anyPort,
	} {
		t.Setenv("GRL_"+variable, value)
	}
	guests := tempFile(t, "authorization { users: [{user: guest, password: guest}] }\nno_auth_user: guest")
	users := tempFile(t, "authorization { user: ann, password: "+secret+" }")
	for args, listener := range map[string]string{
		"standalone --listen :0":                                "admin",
		"standalone --nats-listen 0.0.0.0:0":                    "nats",
		"standalone --nats-listen :0 --nats-config " + guests:   "nats",
		"standalone --monitor-listen :0 --nats-config " + users: "nats-monitor",
		"aggregator --listen [::]:0":                            "admin",
		"controller --listen :0":                                "admin",
		"history serve --listen :0":                             "admin",
		"proxy --admin :0":                                      "admin",
		"gateway --listen :0":                                   "admin",
		"gateway --grpc-listen :0":                              "grpc",
	} {
		l := launch(t, strings.Fields(args)...)
		l.expectFailure(t, listener+" listener: ")
		l.expectFailure(t, "pass --insecure-listen")
	}
}

func TestPasswordsAndNKeysLogIn(t *testing.T) {
	public, seed := newNKey(t)
	_, stranger := newNKey(t)
	t.Setenv("ANNS_PASSWORD", secret)
	standalone := launchStandalone(t, t.TempDir(), "--log-level", "debug", "--rules", tempRuleFile(t, blockEats), "--nats-config",
		tempFile(t, fmt.Sprintf("authorization { users: [{user: ann, password: $ANNS_PASSWORD}, {nkey: %s}] }", public)))
	standalone.awaitReadyz(t, http.StatusOK)
	addr := standalone.stderr.Addr(t, "nats")
	t.Setenv("GRL_NATS", addr)

	for _, login := range []string{
		"--nats-user ann --nats-password " + secret,
		"--nats-user ann --nats-password-file " + tempFile(t, secret),
		"--nats-user ann --nats-password-file " + tempFile(t, "\ufeff"+secret+"\r\n\r\n"),
		"--nats-nkey " + tempFile(t, seed+"\n"),
		"--nats nats://ann:" + secret + "@" + addr,
	} {
		l := launch(t, strings.Fields("rules list "+login)...)
		if l.wait() != 0 || !strings.Contains(l.stdout.String(), "no-eats") {
			t.Errorf("%s: %s%s", login, &l.stdout, &l.stderr)
		}
		l.expectNo(t, secret)
	}
	for login, cause := range map[string]string{
		"": "Authorization Violation",
		"--nats-user ann --nats-password x" + secret:                          "Authorization Violation",
		"--nats-nkey " + tempFile(t, stranger):                                "Authorization Violation",
		"--nats-nkey " + tempFile(t, secret):                                  "--nats-nkey",
		"--nats-user ann":                                                     "needs one password",
		"--nats-password " + secret:                                           "needs --nats-user",
		"--nats-user ann --nats-password-file " + secret:                      "no such file",
		"--nats-user ann --nats-password-file " + tempFile(t, "ann\n"+secret): "password alone",
		"--nats-user ann --nats-nkey " + tempFile(t, seed):                    "log in one way",
		"--nats tls://ann:" + secret + "@" + addr:                             "secure connection not available",
	} {
		l := launch(t, strings.Fields("rules list "+login)...)
		l.expectFailure(t, cause)
		l.expectNo(t, secret)
	}

	// A role keeps trying, and says why it is turned away.
	t.Setenv("GRL_NATS", "nats://ann:x"+secret+"@"+addr)
	role := launch(t, "controller", "--region", "us", "--listen", anyPort, "--log-level", "debug")
	role.stderr.Await(t, "(?i)authorization violation")
	role.terminate(t)
	role.expectNo(t, secret)
	standalone.terminate(t)
	standalone.expectNo(t, secret)
}

func TestAnUnknownSignerAndAForbiddenUserAreNamed(t *testing.T) {
	cert, _ := gatewayCertificate(t)
	standalone := launchStandalone(t, t.TempDir(), "--nats-config", tempFile(t, fmt.Sprintf(`
		tls { cert_file: %q, key_file: %q }
		authorization { users: [{user: ann, password: pw, permissions: {publish: "grl.counts.>"}}] }`, cert, cert)))
	standalone.awaitReadyz(t, http.StatusOK)
	list := []string{"rules", "list", "--nats", "nats://ann:pw@" + standalone.stderr.Addr(t, "nats")}
	wantRun(t, list, 1, `^$`, `unknown authority; check that --nats-ca`)
	wantRun(t, append(list, "--nats-ca", cert), 1, `^$`, `this NATS user may not reach the rules .*\$JS\.API`)
	standalone.terminate(t)
}

func TestACredentialsFileLogsIn(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	operator, operatorErr := nkeys.CreateOperator()
	account, accountErr := nkeys.CreateAccount()
	check(errors.Join(operatorErr, accountErr))
	operatorID, _ := operator.PublicKey()
	accountID, _ := account.PublicKey()
	userID, seed := newNKey(t)
	accountJWT, accountErr := jwt.NewAccountClaims(accountID).Encode(operator)
	userJWT, userErr := jwt.NewUserClaims(userID).Encode(account)
	creds, credsErr := jwt.FormatUserConfig(userJWT, []byte(seed))
	accounts := new(server.MemAccResolver)
	check(errors.Join(accountErr, userErr, credsErr, accounts.Store(accountID, accountJWT)))
	ns, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, TrustedKeys: []string{operatorID}, AccountResolver: accounts})
	check(err)
	ns.Start()
	defer ns.Shutdown()
	if !ns.ReadyForConnections(apptest.Patience) {
		t.Fatal("NATS did not start")
	}

	launch(t, "rules", "list", "--nats", ns.ClientURL()).expectFailure(t, "Authorization Violation")
	l := launch(t, "aggregator", "--zone", "us/a", "--no-archive", "--listen", anyPort, "--nats", ns.ClientURL(), "--nats-creds", tempFile(t, string(creds)))
	l.awaitReadyz(t, http.StatusOK)
	l.terminate(t)
	l.expectNo(t, seed)
}

func TestHelpShowsNoVariablesValue(t *testing.T) {
	for _, node := range newParser(new(cli), kong.NoDefaultHelp()).Model.Leaves(false) {
		t.Run(node.Path(), func(t *testing.T) {
			for _, group := range node.AllFlags(false) {
				for _, flag := range group {
					if _, text := flag.Target.Interface().(string); text && flag.Enum == "" && flag.Tag.Type == "" && len(flag.Envs) > 0 {
						t.Setenv(flag.Envs[0], secret)
					}
				}
			}
			l := launch(t, append(strings.Fields(node.Path()), "--help")...)
			if l.wait() != 0 || !strings.Contains(l.stdout.String(), "Usage:") {
				t.Errorf("no help: %s", &l.stderr)
			}
			l.expectNo(t, secret)
		})
	}
}

func TestMistakesShowNoSecret(t *testing.T) {
	nats := launchStandalone(t, t.TempDir()).stderr.Addr(t, "nats")
	t.Setenv("GRL_NATS", nats)
	_, seed := newNKey(t)
	const proxy = "proxy --service maps --zone us/a --listen " + anyPort + " --admin " + anyPort
	for _, c := range []struct{ command, flag, value, cause string }{
		{"watch", "nats", "nats://ann:" + secret + "@127.0.0.1:port", "malformed"},
		{"watch", "nats", "nats://ann:" + secret + "/x@" + nats, "percent-encoded"},
		{"watch", "nats", "nats://ann:x," + secret + "@" + nats, "percent-encoded"},
		{"watch", "nats", "ann:" + secret + " %@" + nats, "percent-encoded"},
		{"rules list", "nats", "nats://ann:" + secret + "#x@" + nats, "percent-encoded"},
		{proxy + " --upstream " + nats, "nats", "nats://ann:" + secret + "?x@" + nats, "percent-encoded"},
		{proxy, "upstream", "http://ann:" + secret + "/x@" + nats, "no user"},
		{"watch", "nats-creds", "-----BEGIN NATS USER JWT-----\n" + secret + "\n------END NATS USER JWT------", "--nats-creds"},
		{"watch", "nats-nkey", seed, "--nats-nkey"},
		{"watch", "log-format", "nats://ann:" + secret + "@" + nats, "--log-format"},
	} {
		t.Run(c.flag, func(t *testing.T) {
			typed := launch(t, append(strings.Fields(c.command), "--"+c.flag+"="+c.value)...)
			typed.wait()
			t.Setenv("GRL_"+strings.ToUpper(strings.ReplaceAll(c.flag, "-", "_")), c.value)
			for _, l := range []*launched{typed, launch(t, strings.Fields(c.command)...)} {
				l.expectFailure(t, c.cause)
				l.expectNo(t, secret)
				l.expectNo(t, seed)
			}
		})
	}
	for args, cause := range map[string]string{
		"watch nats://ann:" + secret + "@" + nats: "unexpected argument",
		"watch --nats-password -" + secret:        "--nats-password=VALUE",
		"archiver --kafka-password --" + secret:   "--kafka-password=VALUE",
		"watch --nats-pasword=" + secret:          "unknown flag",
	} {
		l := launch(t, strings.Fields(args)...)
		l.expectFailure(t, cause)
		l.expectNo(t, secret)
	}
}
