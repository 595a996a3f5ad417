package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
)

// Server is a running `kbench serve`.
type Server struct {
	Cmd *exec.Cmd
	// Addresses has one for each --listen, in order, as unix:PATH or HOST:PORT. A port of 0 is replaced by the real one.
	Addresses []string

	exited chan struct{}
	mu     sync.Mutex
	log    bytes.Buffer
}

var listening = regexp.MustCompile(`(?m)^listening on (\S+)`)

// StartServer starts a `kbench serve` command, and returns once it listens. The caller must Stop it.
func StartServer(cmd *exec.Cmd, patience time.Duration) (*Server, error) {
	s := &Server{Cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = s, s, time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // Wait returns the status
		close(s.exited)
	}()
	wanted := max(1, len(slices.DeleteFunc(slices.Clone(cmd.Args), func(arg string) bool { return !strings.HasPrefix(arg, "--listen") })))
	_ = Await(patience, func() error {
		s.Addresses = nil
		for _, match := range listening.FindAllStringSubmatch(s.Log(), -1) {
			s.Addresses = append(s.Addresses, match[1])
		}
		if len(s.Addresses) < wanted && !s.hasExited() {
			return errors.New("not yet")
		}
		return nil
	})
	if len(s.Addresses) < wanted {
		return nil, fmt.Errorf("the server did not start, and has status %d:\n%s", s.Stop(syscall.SIGKILL), s.Log())
	}
	return s, nil
}

func (s *Server) hasExited() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}

func (s *Server) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(p)
}

// Log returns all that the server has printed.
func (s *Server) Log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

// Stop sends a signal, and returns the exit status. It may be repeated.
func (s *Server) Stop(signal syscall.Signal) int {
	_ = s.Cmd.Process.Signal(signal) // it may have exited
	return s.Wait()
}

// Wait returns the exit status, which is -1 after SIGKILL.
func (s *Server) Wait() int {
	<-s.exited
	return s.Cmd.ProcessState.ExitCode()
}

// Caller makes plain requests, and never tries again.
type Caller struct {
	Address string // unix:PATH or HOST:PORT
	Token   string
}

// Call sends "METHOD PATH" with a body, if not nil, as JSON. It returns the answer's status and body.
func (c Caller) Call(line string, body any) (int, []byte, error) {
	var sent, got bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&sent).Encode(body); err != nil {
			return 0, nil, err
		}
	}
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequest(method, "http://localhost"+path, &sent)
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		if socket, isUnix := strings.CutPrefix(c.Address, "unix:"); isUnix {
			return net.Dial("unix", socket)
		}
		return net.Dial("tcp", c.Address)
	}}
	answer, err := transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer answer.Body.Close()
	_, err = got.ReadFrom(answer.Body)
	return answer.StatusCode, got.Bytes(), err
}

// Job is Call for a request that must be answered with a job.
func (c Caller) Job(line string, body any) (job api.Job, err error) {
	status, text, err := c.Call(line, body)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s: status %d: %s", line, status, text)
	}
	if err == nil {
		err = json.Unmarshal(text, &job)
	}
	return job, err
}
