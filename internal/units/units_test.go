package units

import (
	"strconv"
	"testing"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "512": 512, "512B": 512, "64KiB": 65536, "64 kib": 65536, " 16MiB ": 16 << 20, "16Mi": 16 << 20,
		"1.5MB": 1_500_000, "16mb": 16_000_000, "2G": 2e9, "10Mbit": 1_250_000, "8 bits": 1, "3 bytes": 3,
	} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "MiB", "-1", "1,5MB", "10Mb", "1e3", "16iB", "3 parsecs", "9999999TiB"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("ParseSize(%q) = %d, want an error", text, got)
		}
	}
}

func TestFormat(t *testing.T) {
	for _, c := range [][2]string{
		{FormatSize(0), "0 B"}, {FormatSize(1536), "1.5 KiB"}, {FormatSize(256 << 10), "256 KiB"},
		{FormatRate(9_714_000), "9.71 Mbit/s"}, {FormatRate(999_900), "1 Mbit/s"}, {FormatRate(64_000), "64 kbit/s"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func FuzzParseSize(f *testing.F) {
	f.Add("1.5 MiB")
	f.Add("10\u212Abit")
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseSize(text)
		if err != nil {
			return
		}
		if again, err := ParseSize(strconv.FormatInt(size, 10)); again != size || err != nil {
			t.Errorf("%q is %d, which reads back as %d, %v", text, size, again, err)
		}
	})
}
