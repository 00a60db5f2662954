package main

import (
	"errors"
	"time"
)

// duration is a flag such as 90s or 2h. A bare number counts seconds.
type duration time.Duration

func (d *duration) Set(text string) error {
	for _, unit := range []string{"", "s"} {
		if parsed, err := time.ParseDuration(text + unit); err == nil && parsed >= 0 {
			*d = duration(parsed)
			return nil
		}
	}
	return errors.New("give a number of seconds, or a time such as 500ms, 90s or 2h")
}

func (d *duration) String() string { return time.Duration(*d).String() }
func (d *duration) Type() string   { return "duration" }
