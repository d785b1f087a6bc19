package envoyproc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// PathEnv is the environment variable that may name the Envoy binary.
const PathEnv = "SHINGLE_ENVOY"

const (
	minMajor, minMinor = 1, 40
	versionTimeout     = 30 * time.Second // a first run reads 100 MB from disk

	howToGet = "install Envoy 1.40 or later, and put it on PATH or beside shingle, or name it in --envoy or $" + PathEnv + ".\n" +
		"  Linux: the one file at https://github.com/envoyproxy/envoy/releases\n" +
		"  macOS: `brew install envoy`\n" +
		"  In Shingle's source tree: `make bin/envoy`\n" +
		"  Other ways: https://www.envoyproxy.io/docs/envoy/latest/start/install"
)

// versionLine matches "envoy  version: <commit>/1.40.2/Clean/RELEASE/BoringSSL".
var versionLine = regexp.MustCompile(`version: \w+/((\d{1,4})\.(\d{1,4})\.[^/\s]+)/`)

// Find returns the absolute path of an Envoy that is recent enough. It takes
// the first of path, $SHINGLE_ENVOY, "envoy" beside the running executable and
// "envoy" on PATH. If that one will not do, it says why and tries no other.
func Find(path string) (string, error) {
	chosen := cmp.Or(path, os.Getenv(PathEnv), besideExecutable())
	found, err := exec.LookPath(cmp.Or(chosen, "envoy"))
	switch {
	case err != nil && chosen == "":
		return "", errors.New("found no envoy beside this program or on PATH; " + howToGet)
	case err != nil:
		return "", fmt.Errorf("cannot use %s as Envoy: %w; %s", chosen, errors.Unwrap(err), howToGet)
	}
	found, err = filepath.Abs(found)
	if err != nil {
		return "", fmt.Errorf("find Envoy: %w", err)
	}
	if err := checkVersion(found); err != nil {
		return "", fmt.Errorf("%w; %s", err, howToGet)
	}
	return found, nil
}

func besideExecutable() string {
	self, err := os.Executable()
	if err != nil {
		return ""
	}
	path := filepath.Join(filepath.Dir(self), "envoy")
	if info, err := os.Stat(path); err != nil || info.IsDir() {
		return ""
	}
	return path
}

func checkVersion(path string) error {
	ctx, cancel := context.WithTimeout(context.Background(), versionTimeout)
	defer cancel()
	var output logTail
	cmd := exec.CommandContext(ctx, path, "--version")
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.WaitDelay = pipeTimeout
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("`%s --version` failed (%w) and printed %.300q", path, err, output.text())
	}

	m := versionLine.FindStringSubmatch(output.text())
	if m == nil {
		return fmt.Errorf("%s does not seem to be the Envoy proxy, as --version printed %.300q", path, output.text())
	}
	major, _ := strconv.Atoi(m[2]) // versionLine lets only short numbers through
	minor, _ := strconv.Atoi(m[3])
	if slices.Compare([]int{major, minor}, []int{minMajor, minMinor}) < 0 {
		return fmt.Errorf("%s is Envoy %s, but Shingle needs %d.%d or later: older ones fail some on-demand requests and never unsubscribe from a name",
			path, m[1], minMajor, minMinor)
	}
	return nil
}
