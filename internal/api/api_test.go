package api

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/kbench-dev/kbench/internal/fault"
)

func TestFilesKeepEveryByte(t *testing.T) {
	for want, file := range map[string]File{
		`""`:                                  {Data: []byte{}},
		`"a < b \u0026\u0026 é\r\n\u0000"`:    {Data: []byte("a < b && é\r\n\x00")},
		`{"base64":"/wA="}`:                   {Data: []byte{0xff, 0}},
		`{"base64":"eA==","executable":true}`: {Data: []byte("x"), Executable: true},
		`{"base64":"","executable":true}`:     {Data: []byte{}, Executable: true},
	} {
		text, err := json.Marshal(file)
		var back, read File
		if err := errors.Join(err, json.Unmarshal(text, &back), json.Unmarshal([]byte(want), &read)); err != nil || text[0] != want[0] {
			t.Errorf("%s was written as %s: %v", want, text, err)
		}
		if !reflect.DeepEqual(back, file) || !reflect.DeepEqual(read, file) {
			t.Errorf("%s was read as %+v, and came back as %+v", want, read, back)
		}
	}
	if text, _ := json.Marshal(File{Executable: true}); json.Unmarshal(text, new(File)) != nil {
		t.Errorf("an empty program was written as %s, which cannot be read", text)
	}
}

func TestWhatIsNotAFileIsNotAnEmptyOne(t *testing.T) {
	for _, text := range []string{`null`, `{}`, `3`, `["a"]`, `{"path": "a.c"}`, `{"base64": "eA==", "mode": 4755}`, `{"base64": "!"}`, `{"base64": null}`} {
		var files Files
		if err := json.Unmarshal([]byte(`{"a": `+text+`}`), &files); err == nil {
			t.Errorf("%s was read as %+v", text, files)
		}
	}
}

func TestErrorsKeepTheirHintAndBlame(t *testing.T) {
	for _, sent := range []error{fault.Usage("mend it", "100%% wrong"), fault.Host("wait", "busy"), errors.New("plain")} {
		text, _ := json.Marshal(ErrorOf(sent))
		var wire Error
		if err := json.Unmarshal(text, &wire); err != nil {
			t.Fatal(err)
		}
		if got := wire.Err(); got.Error() != sent.Error() || fault.Hint(got) != fault.Hint(sent) || fault.IsUsage(got) != fault.IsUsage(sent) {
			t.Errorf("%q came back from %s as %q", sent, text, got)
		}
	}
}
