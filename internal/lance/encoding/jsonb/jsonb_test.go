package jsonb

import (
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The bytes and the spellings are pylance's.
var documents = []struct{ sent, stored, read string }{
	{"null", "2000000000000000", "null"},
	{" true ", "2000000040000000", "true"},
	{"1.50", "2000000020000009603ff8000000000000", "1.5"},
	{"{}", "40000000", "{}"},
	{"[false, 0, -1]", "800000033000000020000001200000020040ff", "[false,0,-1]"},
	{"[255, 256, -128, -129]", "8000000420000002200000032000000220000003" + "50ff" + "500100" + "4080" + "40ff7f", "[255,256,-128,-129]"},
	{`[[], {"a": []}]`, "8000000250000004500000118000000040000001100000015000000461" + "80000000", `[[],{"a":[]}]`},
	{`{"b": 1e400, "a": "\u0001\n/"}`, "4000000210000001100000011000000320000001" + "6162" + "010a2f" + "20", `{"a":"\u0001\n/","b":null}`},
}

func TestDocumentsAreStoredAndSpelledAsInLance(t *testing.T) {
	for _, document := range documents {
		stored, err := AppendBinary(nil, []byte(document.sent))
		require.NoError(t, err)
		require.Equal(t, document.stored, hex.EncodeToString(stored), document.sent)

		text, err := AppendText(nil, stored)
		require.NoError(t, err)
		require.Equal(t, document.read, string(text))
	}
}

func TestFloatsAreSpelledAsInLance(t *testing.T) {
	for value, want := range map[float64]string{
		100: "100.0", 1e15: "1000000000000000.0", 1e16: "1e+16", 1e-5: "0.00001", 1.5e-7: "1.5e-7", 1e-100: "1e-100", -1.5e300: "-1.5e+300",
	} {
		require.Equal(t, want, string(appendFloat(nil, value)))
	}
}

func TestDecimalsOfOlderReleasesAreRead(t *testing.T) {
	text, err := appendNumber(nil, []byte{decimalNumber, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x6a, 2})

	require.NoError(t, err)
	require.Equal(t, "-1.50", string(text))
}

func TestBadTextIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"": "not JSON", "[1,]": "not JSON", `{"a":1,"a":2}`: `"a" twice`,
		strings.Repeat("[", 2000) + strings.Repeat("]", 2000): "nested more than",
	} {
		_, err := AppendBinary(nil, []byte(text))

		require.ErrorContains(t, err, want)
	}
}

func FuzzDocument(f *testing.F) {
	for _, document := range documents {
		stored, err := hex.DecodeString(document.stored)
		require.NoError(f, err)
		f.Add(stored)
		f.Add([]byte(document.sent))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := AppendText(nil, data); err == nil {
			require.True(t, json.Valid(text), "%s", text)
		}
		if stored, err := AppendBinary(nil, data); err == nil {
			_, err = AppendText(nil, stored)
			require.NoError(t, err)
		}
	})
}
