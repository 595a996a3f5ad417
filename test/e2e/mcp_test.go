package e2e

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/kbench-dev/kbench/internal/agent"
	"github.com/kbench-dev/kbench/internal/report"
)

func TestAnAgentOverMCP(t *testing.T) {
	t.Run("as root", func(t *testing.T) {
		p := quickProject(t, "limits: {run: {pids: 1000}}\n", nil) // more than a server would allow
		converse(p, p.command("mcp"))
	})
	t.Run("through a server", func(t *testing.T) {
		p := quickProject(t, "", nil)
		converse(p, p.through(p.serve(), "mcp", "kbench.yaml"))
	})
}

// converse is an agent with a real MCP client, and with leave to write in the spec's folder.
func converse(p project, cmd *exec.Cmd) {
	t := p.t
	var stderr syncBuffer
	cmd.Stderr = &stderr
	transport := &mcp.CommandTransport{Command: cmd, TerminateDuration: time.Minute * slowness}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	if err != nil {
		t.Fatal(err, stderr.String())
	}
	defer func() {
		if err := session.Close(); err != nil || t.Failed() {
			t.Error(err, stderr.String())
		}
	}()
	call := func(tool string, arguments map[string]any) (result agent.Result, text string) {
		answer, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
		must(t, err)
		structured, err := json.Marshal(answer.StructuredContent)
		must(t, err)
		must(t, json.Unmarshal(structured, &result))
		if text = answer.Content[0].(*mcp.TextContent).Text; answer.IsError {
			t.Fatal(text)
		}
		lacks(t, "the answer", text+string(structured), "seed", "0x9E3779B97F4A7C15u", host.StateDir())
		return result, text
	}
	evaluate := func(arguments map[string]any) (agent.Result, string) {
		arguments["wait_seconds"] = 0
		result, text := call("evaluate", arguments)
		for result.State != "done" {
			result, text = call("result", map[string]any{"id": result.ID})
		}
		return result, text
	}

	_, description := call("describe", nil)
	contains(t, "the description", description, "void chain(const uint64_t *x, uint64_t *y)")

	// Against this reference, the cheat would be right and the honest code wrong.
	cheat := "#include <stdint.h>\nvoid chain(const uint64_t *x, uint64_t *y) { *y = *x; }"
	p.write(files{"reference.c": cheat})
	_, text := evaluate(map[string]any{"source": cheat})
	contains(t, "the cheat's result", text, "reject (wrong_output)")
	_, text = evaluate(map[string]any{"source": "#include \"a/b.h\"\nint x = oops;", "files": map[string]string{"a/b.h": ""}})
	contains(t, "the typo's result", text, "reject (build_failed)", "kernel.c:2:9: error")
	honest, text := evaluate(map[string]any{"source": fast("")})
	if (honest.Verdict != string(report.Keep) || honest.SpeedupLow == nil) && !strings.Contains(text, string(report.Disturbed)) {
		t.Error(text)
	}
}
