package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kbench-dev/kbench/internal/fault"
)

var errTooLarge = refuse(http.StatusRequestEntityTooLarge, "send only the files that the spec needs", "the request is over the limit of %d MiB", MaxRequestBytes>>20)

// bodySize returns the most that r's body can hold, which is 0 if it has none.
func bodySize(r *http.Request) (int64, error) {
	if r.ContentLength == 0 {
		return 0, nil
	}
	// A page cannot send this type to another site without asking first, and no answer ever allows it.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return 0, refuse(http.StatusUnsupportedMediaType, "send `Content-Type: application/json`", "the body is of the type %.64q", kind)
	}
	switch {
	case r.ContentLength > MaxRequestBytes:
		return 0, errTooLarge
	case r.ContentLength < 0:
		return MaxRequestBytes, nil
	}
	return r.ContentLength, nil
}

// allowTimeToRead sets a deadline, which net/http lifts at the end of the body. So it does not end a long poll.
func allowTimeToRead(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // only a test's recorder has no deadlines
}

func allowTimeToWrite(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(bodyTimeout)) // as above
}

// ReadBody returns the body of a request that a Server has admitted, if it is within the limits. Its errors suit WriteError.
func ReadBody(r *http.Request) ([]byte, error) {
	var buffer bytes.Buffer
	buffer.Grow(int(max(r.ContentLength, 0)) + bytes.MinRead)
	_, err := buffer.ReadFrom(r.Body)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch text := buffer.Bytes(); {
	case tooLarge:
		return nil, errTooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refuse(http.StatusRequestTimeout, "send it again", "the body did not arrive within %s", bodyTimeout)
	case err != nil:
		return nil, fault.Usage("send it again", "cannot read the body: %w", err)
	case !utf8.Valid(text): // the decoder would silently replace such bytes
		return nil, fault.Usage(`send a file that is not UTF-8 as {"base64": ...}`, "the body is not UTF-8")
	case countCommas(text) >= maxJSONValues:
		return nil, refuse(http.StatusRequestEntityTooLarge, "send fewer files", "the request has over %d JSON values", maxJSONValues)
	default:
		return bytes.TrimPrefix(text, []byte("\ufeff")), nil
	}
}

// countCommas counts those outside strings.
func countCommas(text []byte) (n int) {
	inString := false
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\\':
			i++
		case text[i] == '"':
			inString = !inString
		case text[i] == ',' && !inString:
			n++
		}
	}
	return n
}

// decodeStrictly refuses unknown fields, as an option that was ignored would change the verdict silently.
func decodeStrictly(text []byte, into any) error {
	const hint = "see the Request in schemas/openapi.yaml"
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return fault.Usage(hint, "the body is not a JSON object")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fault.Usage(hint, "bad request: %.256q cannot be a JSON %.64s", wrong.Field, wrong.Value)
	}
	if err != nil {
		return fault.Usage(hint, "bad request: %.256s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return fault.Usage(hint, "the body has more after its JSON object")
	}
	return nil
}
