package image

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/containerd/nerdctl/v2/pkg/imgutil/dockerconfigresolver"

	"github.com/kbench-dev/kbench/internal/daemon"
)

// LoginCommand is the hidden subcommand of `kbench image` that calls PrintLogin.
const LoginCommand = "__login"

var errCredentials = errors.New("cannot read Docker's credentials")

// login is a user and a password, or no user and an identity token.
type login struct{ User, Secret string }

// credentials prefers the login of the user who ran sudo to root's own.
func credentials(ctx context.Context) dockerconfigresolver.AuthCreds {
	return func(registry string) (string, string, error) {
		l, err := invokersLogin(ctx, registry)
		if err == nil && l.Secret == "" {
			l, err = ownLogin(registry)
		}
		if err != nil {
			return "", "", fmt.Errorf("%w: %w", errCredentials, err)
		}
		return l.User, l.Secret, nil
	}
}

func ownLogin(registry string) (l login, err error) {
	find, err := dockerconfigresolver.NewAuthCreds(registry)
	if err == nil {
		l.User, l.Secret, err = find(registry)
	}
	return l, err
}

// PrintLogin writes this user's login for a registry, for the kbench that started this one.
func PrintLogin(w io.Writer, registry string) error {
	l, err := ownLogin(registry)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(l)
}

// invokersLogin looks as the user who ran sudo: a credential helper needs their home
// and their keyring, and a program that their files name must not run as root.
func invokersLogin(ctx context.Context, registry string) (l login, err error) {
	uid, uidErr := strconv.ParseUint(os.Getenv("SUDO_UID"), 10, 32)
	gid, gidErr := strconv.ParseUint(os.Getenv("SUDO_GID"), 10, 32)
	home := os.Getenv("SUDO_HOME")
	if account, err := user.LookupId(os.Getenv("SUDO_UID")); home == "" && err == nil {
		home = account.HomeDir
	}
	config := os.Getenv("DOCKER_CONFIG")
	if config == "" {
		config = filepath.Join(home, ".docker")
	}
	_, absent := os.Stat(filepath.Join(config, "config.json"))
	if usable := errors.Join(uidErr, gidErr, absent) == nil && uid != 0 && home != ""; !usable {
		return l, nil
	}
	if config, err = filepath.Abs(config); err != nil {
		return l, err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "/proc/self/exe", "image", LoginCommand, registry)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = "/", &stderr, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	cmd.Env = []string{
		"HOME=" + home, "DOCKER_CONFIG=" + config, fmt.Sprintf("PATH=%s:%s/.local/bin:%[2]s/bin", daemon.SystemPath(), home),
		fmt.Sprintf("XDG_RUNTIME_DIR=/run/user/%d", uid), fmt.Sprintf("DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/%d/bus", uid),
	}
	out, err := cmd.Output()
	if err != nil {
		return l, fmt.Errorf("in %s: %w: %s", config, err, bytes.TrimPrefix(bytes.TrimSpace(stderr.Bytes()), []byte("kbench: ")))
	}
	err = json.Unmarshal(out, &l)
	return l, err
}
