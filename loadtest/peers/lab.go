package main

import (
	"context"
	"encoding/gob"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/grl/grl/loadtest/peers/caller"
)

// patience bounds a start, and the wait for a plan's last answers.
const patience = time.Minute

// A lab owns the processes and files of one row. After its first failure it
// starts nothing more, and measure returns that failure.
type lab struct {
	ctx       context.Context
	bin, dir  string
	processes []*process
	err       error
}

func newLab(ctx context.Context) (*lab, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "grl-peers")
	return &lab{ctx: ctx, bin: filepath.Dir(self), dir: dir}, err
}

func (l *lab) close() {
	for _, p := range l.processes {
		_ = p.cmd.Process.Kill() // it may have exited
		_ = p.cmd.Wait()
	}
	os.RemoveAll(l.dir)
}

// ok keeps the first failure, and reports whether there has been none.
func (l *lab) ok(err error) bool {
	if l.err == nil {
		l.err = err
	}
	return l.err == nil
}

// command prepares a program that was built beside this one, or else is on PATH.
// It inherits no variable that could point it elsewhere, and dies with this process.
func (l *lab) command(program string, args ...string) *exec.Cmd {
	if path, err := exec.LookPath(filepath.Join(l.bin, program)); err == nil {
		program = path
	}
	cmd := exec.CommandContext(l.ctx, program, args...)
	cmd.Dir, cmd.Env = l.dir, []string{"HOME=" + l.dir, "TMPDIR=" + l.dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (l *lab) write(path, text string) {
	path = filepath.Join(l.dir, path)
	l.ok(os.MkdirAll(filepath.Dir(path), 0o700))
	l.ok(os.WriteFile(path, []byte(text), 0o600))
}

// port returns a port that is free on loopback.
func (l *lab) port() string {
	listener, err := net.Listen("tcp", loopback("0"))
	if !l.ok(err) {
		return ""
	}
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func loopback(port string) string { return "127.0.0.1:" + port }

type process struct {
	cmd      *exec.Cmd
	log      string
	plans    *gob.Encoder
	outcomes *gob.Decoder
}

func (l *lab) start(cmd *exec.Cmd) *process {
	log, err := os.CreateTemp(l.dir, "log")
	if !l.ok(err) {
		return nil
	}
	defer log.Close()
	if cmd.Stderr = log; cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if !l.ok(cmd.Start()) {
		return nil
	}
	p := &process{cmd: cmd, log: log.Name()}
	l.processes = append(l.processes, p)
	return p
}

// server starts a program and waits until it listens on port.
func (l *lab) server(port string, cmd *exec.Cmd) *process {
	p := l.start(cmd)
	for deadline := time.Now().Add(patience); l.ok(l.ctx.Err()); time.Sleep(20 * time.Millisecond) {
		conn, err := net.Dial("tcp", loopback(port))
		if err == nil {
			conn.Close()
			break
		}
		if time.Now().After(deadline) {
			l.ok(p.failure(err))
		}
	}
	return p
}

// caller starts a program that runs caller.Serve, and waits until it is ready.
func (l *lab) caller(program string, args ...string) *process {
	cmd := l.command(program, args...)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	l.ok(inErr)
	l.ok(outErr)
	p := l.start(cmd)
	if p != nil {
		p.plans, p.outcomes = gob.NewEncoder(in), gob.NewDecoder(out)
		_, err := p.receive()
		l.ok(err)
	}
	return p
}

func (p *process) receive() (outcomes []caller.Outcome, err error) {
	defer time.AfterFunc(patience, func() { _ = p.cmd.Process.Kill() }).Stop()
	if err := p.outcomes.Decode(&outcomes); err != nil {
		return nil, p.failure(err)
	}
	return outcomes, nil
}

// cpu reads the process's own clock, which counts user and system time in
// nanoseconds. /proc rounds to 10 ms, more than some processes use.
func (p *process) cpu() (time.Duration, error) {
	var spent unix.Timespec
	if err := unix.ClockGettime(int32(^p.cmd.Process.Pid<<3|2), &spent); err != nil { // as clock_getcpuclockid(3) makes it
		return 0, p.failure(err)
	}
	return time.Duration(spent.Nano()), nil
}

func (p *process) failure(err error) error {
	log, _ := os.ReadFile(p.log) // the error is of use without it
	return fmt.Errorf("%s: %w\n%s", p.cmd, err, log[max(0, len(log)-2000):])
}
