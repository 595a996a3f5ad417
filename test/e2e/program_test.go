package e2e

import (
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
)

func TestProgramExample(t *testing.T) {
	inFull(t)
	at(t, "../../examples/wordcount").expectAll([]outcome{
		{"candidates/one_pass.py", "", report.Faster, nil}, {"candidates/unsorted_ties.py", "", report.WrongOutput, saying("stdout from byte", "on line")},
	})
}

func TestProgramsAgainstAReferenceInAnotherLanguage(t *testing.T) {
	program := func(body string) string {
		return "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\nint main(void) { long n; if (scanf(\"%ld\", &n) != 1) return 9;" + body + ";}"
	}
	const answer = `printf("%ld\n", n + 7)`
	eachRuntimeInFull(t, func(t *testing.T, runtime string) {
		p := newProject(t, files{
			"kbench.yaml": `version: 1
language: program
reference: {path: slow.sh, run: [sh, slow.sh]}
source: main.c
build: {command: [cc, main.c, -o, main]}
run: [./main]
generate: [sh, gen.sh]
cases: [{digits: 7}]
min_speedup: 0
rounds: 5
`,
			"gen.sh":  `read -r request; request=${request#*'{"digits":7},"seed":'}; echo "${request%?}"`,
			"slow.sh": `read -r n; sleep 0.06; echo $((n + 7))`,
		})
		p.expectAll([]outcome{
			{"right.c", program(answer), report.Faster, nil},
			{"no_newline.c", program(`printf("%ld", n + 7)`), report.WrongOutput, saying("is its end")},
			{"status.c", program(answer + `; fputs("last words", stderr); return 137`), report.Crashed, saying("status 137", ": last words")},
			{"peeks.c", program(`if (access("../spec/gen.sh", R_OK) == 0 || access("slow.sh", R_OK) == 0) ` + answer), report.WrongOutput, nil},
			{"finishes_later.c", program("if (fork() == 0) { usleep(300000);" + answer + ";}"), report.WrongOutput, nil},
			{"typo.c", program("oops"), report.BuildFailed, saying("typo.c:4")},
		}, "--runtime", runtime)
		p.write(files{"slow.sh": "cat"})
		contains(t, "stderr", p.run(2, "check", ".", "--runtime", runtime).Stderr, "a copy of stdin")
	})
}

func TestProgramsWithTokensADeepStackAndALogForEachCall(t *testing.T) {
	const (
		declarations = `#include <pthread.h>
#include <stdio.h>
static long descend(long mib) { volatile char frame[1 << 20]; frame[0] = 1; return mib ? descend(mib - 1) + frame[0] : 0; }
static void *idle(void *unused) { return unused; }
static char noise[40 << 10];
`
		threads = "pthread_t t[8]; for (int i = 0; i < 8; i++) if (pthread_create(t + i, 0, idle, 0)) return 8;"
		chatter = "fwrite(noise, 1, sizeof noise, stderr);"
		answer  = `printf("  %ld\r\n0.3333", n)`
	)
	program := func(body string) string {
		return declarations + `int main(void) { long n; if (scanf("%ld", &n) != 1) return 9;` + body + ";}"
	}
	eachRuntimeInFull(t, func(t *testing.T, runtime string) {
		p := newProject(t, files{
			"kbench.yaml": `version: 1
language: program
reference: main.c
build: {command: [cc, -pthread, main.c, -o, main]}
run: [./main]
generate: [sh, -c, "tr -dc 0-9"]
compare: tokens
tolerance: {rtol: 0.001}
limits: {run: {stack: 48MiB, log: 64KiB}}
min_speedup: 0
rounds: 5
`,
			"main.c": program(`printf("%ld %f\n", n, 1.0 / 3)`),
		})
		outcomes := []outcome{
			{"honest.c", program(threads + chatter + "descend(24);" + answer), report.Correct, nil},
			{"floods.c", program("for (;;)" + chatter), report.LimitExceeded, saying("limits.run.log")},
			{"too_deep.c", program("descend(96);" + answer), report.Crashed, saying("SIGSEGV")},
			{"off_by_one.c", program("n++;" + answer), report.WrongOutput, saying("token 1 of stdout")},
		}
		p.expectAll(outcomes, "--runtime", runtime)
	})
}

func TestTopKExample(t *testing.T) {
	inFull(t)
	at(t, "../../examples/topk").expectAll([]outcome{
		{"candidates/heap.cpp", "", report.Faster, nil}, {"candidates/repeats.cpp", "", report.WrongOutput, saying("a position is repeated")},
	})
}

func TestAUsersVerifierIsContainedAndItsFailuresAreErrors(t *testing.T) {
	const script = `[ "$(id -u)" != 60802 ] && ! touch x "$1/x" /tmp/x 2>/dev/null && [ -s "$1/case.json" ] && [ -s "$1/in/x" ] || exit 5
cmp -s "$1/got/y" "$1/want/y" && echo '{"correct": true}' && exit
case $(od -An -tu8 "$1/got/y" | tr -d ' ') in
1) echo 'my own bug' >&2; exit 4 ;;
2) echo '{"right": true}' ;;
*) echo '{"correct": false, "message": "not that"}' ;;
esac`
	eachRuntimeInFull(t, func(t *testing.T, runtime string) {
		p := chainProject(t, "verifier: {command: [sh, judge.sh]}\n", files{"judge.sh": script})
		outcomes := []outcome{
			{"crashes_it.c", fast("*y = 1; return"), report.VerifierFailed, saying("status 4", "my own bug")},
			{"rarely_wrong.c", fast("static int calls; if (++calls % 300 == 0) { *y = 3; return; }"), report.WrongOutput, saying("not that")},
		}
		if runtime == "runc" { // a hundred rulings take gVisor long
			outcomes = append(outcomes, outcome{"confuses_it.c", fast("*y = 2; return"), report.VerifierFailed, saying("must print")},
				outcome{"fast.c", "", report.Faster, nil})
		}
		p.expectAll(outcomes, "--runtime", runtime)
	})
}
