package report

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed" // for the page's files
	"encoding/base64"
	"fmt"
	"html"
	"slices"
	"strings"
)

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.css
	pageStyle string
	//go:embed page/page.js
	pageScript string
)

// htmlPage renders one file that needs no network. Records enter it only as JSON,
// the script shows them only as text nodes, and the page's policy lets nothing else run.
func htmlPage(records []Record, runs []Run) ([]byte, error) {
	var data bytes.Buffer
	array := jsonArray{w: &data}
	for _, r := range ranked(records) {
		if err := array.Add(r); err != nil {
			return nil, err
		}
	}
	hosts, err := marshalInert(describeHosts(runs))
	title := "kbench"
	if specs := specNames(records); len(specs) == 1 {
		title += ": " + specs[0]
	}
	err = cmp.Or(err, array.Close())
	inScript := strings.NewReplacer("<", `\u003c`).Replace
	return []byte(strings.NewReplacer(
		"{{policy}}", fmt.Sprintf("default-src 'none'; base-uri 'none'; form-action 'none'; style-src %s; script-src %s", allow(pageStyle), allow(pageScript)),
		"{{title}}", html.EscapeString(Plain(title)), "{{tally}}", tallyOf(records).String(),
		"{{style}}", pageStyle, "{{script}}", pageScript,
		"{{records}}", inScript(data.String()), "{{hosts}}", inScript(string(hosts)),
	).Replace(pageHTML)), err
}

func allow(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// describeHosts gives one line for each kind of machine.
func describeHosts(runs []Run) []string {
	hosts := []string{}
	for _, run := range runs {
		h := run.Hardware
		hosts = append(hosts, fmt.Sprintf("%s, %d CPUs, Linux %s, kbench %s", cmp.Or(h.CPU, h.Arch), h.CPUs, run.Versions["kernel"], run.Versions["kbench"]))
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
