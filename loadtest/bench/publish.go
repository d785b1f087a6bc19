package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// The manual's page, and the folder beside it with the run that the page shows.
const (
	pageFile    = "benchmarks.md"
	runFolder   = "benchmarks"
	resultsFile = "results.json"
)

// section matches a part of the page that is written from the run.
var section = regexp.MustCompile(`(?s)(<!-- from results.json: (\w+) -->\n).*?(<!-- end -->)`)

// Publish rewrites the manual's tables from the run that is kept with it.
func Publish(docs string) error {
	files, err := published(docs)
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(docs, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	return err
}

// published returns what those files should hold, by their names in docs.
func published(docs string) (map[string]string, error) {
	r, err := readReport(filepath.Join(docs, runFolder, resultsFile))
	if err != nil {
		return nil, err
	}
	page, err := os.ReadFile(filepath.Join(docs, pageFile))
	if err != nil {
		return nil, err
	}
	writers := map[string]func(*strings.Builder){"targets": r.writeTargets, "figures": r.writeFigures}
	files := map[string]string{pageFile: section.ReplaceAllStringFunc(string(page), func(old string) string {
		parts := section.FindStringSubmatch(old)
		write := writers[parts[2]]
		if write == nil {
			return old
		}
		delete(writers, parts[2])
		var text strings.Builder
		write(&text)
		return parts[1] + "\n" + text.String() + "\n" + parts[3]
	})}
	for name := range writers {
		return nil, fmt.Errorf("%s has no place for the %s", pageFile, name)
	}
	return files, nil
}

func readReport(path string) (*benchReport, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r := new(benchReport)
	if err := json.Unmarshal(text, r); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(r.Findings) == 0 || r.Stopped != "" {
		return nil, fmt.Errorf("%s is not of a bench that finished", path)
	}
	return r, nil
}
