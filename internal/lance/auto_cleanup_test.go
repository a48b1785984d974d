package lance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func autoCleanupOf(pairs ...string) (AutoCleanup, error) {
	m := &Manifest{Config: map[string]string{}}
	for i := 0; i < len(pairs); i += 2 {
		m.Config[autoCleanupPrefix+pairs[i]] = pairs[i+1]
	}
	return m.AutoCleanup()
}

func TestAutoCleanupAges(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "14days": 14 * day, "1h 30m": 90 * time.Minute, "2 weeks1d": 15 * day, "1.5h": 90 * time.Minute,
		"1M": 2_630_016 * time.Second, "1y": 31_557_600 * time.Second, "1000years": Forever,
	} {
		settings, err := autoCleanupOf("interval", "20", "older_than", text)
		require.NoError(t, err, text)
		require.Equal(t, AutoCleanup{Enabled: true, Interval: 20, OlderThan: want}, settings, text)
	}
	for _, text := range []string{"", "14", "-1s", "1 fortnight", "1h and", "1D"} {
		_, err := autoCleanupOf("older_than", text)
		require.ErrorContains(t, err, "lance.auto_cleanup.older_than", text)
	}
}

func TestAPolicyRemovesNothingBeforeItsLastRule(t *testing.T) {
	const thin = `{"type": "keep_one", "per_interval": "1h", "older_than": "2days"}`
	for rules, want := range map[string]time.Duration{
		thin: Forever, thin + `, {"type": "remove_all", "older_than": "30days"}`: 30 * day,
	} {
		settings, err := autoCleanupOf("policy_interval", "1", "policy", `{"rules": [`+rules+`]}`)
		require.NoError(t, err)
		require.Equal(t, AutoCleanup{Enabled: true, Interval: 1, OlderThan: want}, settings)
	}
}
