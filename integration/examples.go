package integration

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var (
	exampleMarker  = regexp.MustCompile(`^<!-- test(?: ([\w-]+))?(?: -->$|:(.*))`)
	exampleExit    = regexp.MustCompile(`(?m)#\s*exits? (\d+)\b.*$`)
	exampleHeredoc = regexp.MustCompile(`(?:^|[^<])<<-?\s*['"]?(\w+)`)
)

// exampleStep is one command of a console block, or a whole script.
type exampleStep struct {
	line   int
	script string
	code   int
	output []string
}

// RunExamples runs the blocks of a page, such as "docs/ci.md", that are marked <!-- test NAME -->,
// or <!-- test --> if name is empty. There has to be one.
func (w *Workspace) RunExamples(page, name string) {
	w.t.Helper()
	steps, err := parseExamples(w.Read(Repo(page)), name)
	if err != nil || len(steps) == 0 {
		w.t.Fatalf("%s has no examples to run (%v)", page, err)
	}
	if err := w.runSteps(steps); err != nil {
		w.t.Fatalf("%s:%v", page, err)
	}
}

func (w *Workspace) runSteps(steps []exampleStep) error {
	var script strings.Builder
	script.WriteString("example_out=$1; shift\ntrap 'kill $(jobs -p) 2>/dev/null' EXIT\n")
	for i, step := range steps {
		errexit := "-e"
		if step.code != 0 {
			errexit = "+e"
		}
		fmt.Fprintf(&script, "set %s\n{\n%s\n} >\"$example_out/%d\" 2>&1\necho $? >\"$example_out/%[3]d.code\"\n", errexit, step.script, i)
	}
	out := w.In(strings.TrimSpace(w.Sh(`mktemp -d -p "$1"`, w.root)))
	out.Write("script", script.String())
	shell := w.In(w.userHome()).Exec("bash", out.Path("script"), out.Dir)
	for i, step := range steps {
		file := filepath.Join(out.Dir, strconv.Itoa(i))
		output, _ := os.ReadFile(file)
		code, _ := os.ReadFile(file + ".code")
		if got := strings.TrimSpace(string(code)); got != strconv.Itoa(step.code) {
			return fmt.Errorf("%d: want exit %d, got %s from\n%s\n--- output\n%s%s",
				step.line, step.code, cmp.Or(got, "a failure"), step.script, output, shell.Stderr)
		}
		if !outputMatches(step.output, string(output)) {
			return fmt.Errorf("%d: %s\n--- the page shows\n%s\n--- it printed\n%s",
				step.line, step.script, strings.Join(step.output, "\n"), output)
		}
	}
	return nil
}

func parseExamples(page, name string) ([]exampleStep, error) {
	var steps []exampleStep
	lines := strings.Split(strings.ReplaceAll(page, "\r\n", "\n"), "\n")
	for i := 0; i < len(lines); i++ {
		marker := exampleMarker.FindStringSubmatch(strings.TrimSpace(lines[i]))
		if marker == nil || marker[1] != name {
			continue
		}
		start := i + 1
		if !strings.HasSuffix(marker[0], "test -->") && !strings.HasSuffix(marker[0], "test "+name+" -->") {
			script, _, closed := strings.Cut(marker[2]+"\n"+strings.Join(lines[i+1:], "\n"), "-->")
			if !closed {
				return nil, fmt.Errorf("line %d: the comment does not end", start)
			}
			steps = append(steps, exampleStep{line: start, script: script})
			continue
		}
		for i++; i < len(lines) && strings.TrimSpace(lines[i]) == ""; i++ {
		}
		if i == len(lines) || !strings.HasPrefix(strings.TrimSpace(lines[i]), "```") {
			return nil, fmt.Errorf("line %d: no block follows the marker", start)
		}
		indent, language, _ := strings.Cut(lines[i], "```")
		start = i + 2
		var block []string
		for i++; i < len(lines) && strings.TrimSpace(lines[i]) != "```"; i++ {
			block = append(block, strings.TrimPrefix(lines[i], indent))
		}
		if language != "console" {
			steps = append(steps, exampleStep{line: start, script: strings.Join(block, "\n")})
		} else if len(block) == 0 || !strings.HasPrefix(block[0], "$ ") {
			return nil, fmt.Errorf(`line %d: a console block starts with "$ "`, start)
		} else {
			steps = append(steps, parseConsole(block, start)...)
		}
	}
	return steps, nil
}

func parseConsole(block []string, firstLine int) (steps []exampleStep) {
	for i := 0; i < len(block); {
		step := exampleStep{line: firstLine + i, script: strings.TrimPrefix(block[i], "$ ")}
		terminator := ""
		if match := exampleHeredoc.FindStringSubmatch(step.script); match != nil {
			terminator = match[1]
		}
		for i++; i < len(block); i++ {
			line, continued := strings.CutPrefix(block[i], "> ")
			if !continued && terminator == "" && !strings.HasSuffix(step.script, `\`) {
				break
			}
			if step.script += "\n" + line; line == terminator {
				terminator = ""
			}
		}
		for ; i < len(block) && !strings.HasPrefix(block[i], "$ "); i++ {
			if strings.TrimSpace(block[i]) != "" {
				step.output = append(step.output, block[i])
			}
		}
		if match := exampleExit.FindStringSubmatch(step.script); match != nil {
			step.code, _ = strconv.Atoi(match[1])
		}
		steps = append(steps, step)
	}
	return steps
}

func outputMatches(shown []string, printed string) bool {
	squeeze := func(line string) string { return strings.Join(strings.Fields(line), " ") }
	var pattern, text strings.Builder
	for _, line := range shown {
		if line = squeeze(line); line == "..." {
			pattern.WriteString(`(?:.*\n)*`)
		} else {
			pattern.WriteString(strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*") + `\n`)
		}
	}
	for line := range strings.Lines(printed) {
		if line = squeeze(line); line != "" {
			text.WriteString(line + "\n")
		}
	}
	return len(shown) == 0 || regexp.MustCompile(`\A`+pattern.String()+`\z`).MatchString(text.String())
}
