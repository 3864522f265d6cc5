package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weir-mesh/weir/internal/login"
)

// secretReport is the JSON of `weir keys password` and `weir keys token`.
type secretReport struct {
	Token string `json:"token,omitempty"`
	Hash  string `json:"hash"`
}

func newKeysPasswordCommand() *cobra.Command {
	var out keysOutput
	cmd := out.command(&cobra.Command{
		Use:     "password",
		Short:   "Hash a password for a node's users",
		Long:    "Read a password from stdin, or ask for it, and print the bcrypt hash that goes under 'password' in a node's users.",
		Example: "  weir keys password\n  weir keys password < password.txt",
	}, 0, func(cmd *cobra.Command, _ []string) error {
		password, err := readPassword(cmd)
		if err != nil {
			return err
		}
		hash, err := login.HashPassword(password)
		if err != nil {
			return usageError(err)
		}
		return printSecret(cmd, out, secretReport{Hash: hash}, hash)
	})
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return errors.New("other users of this machine can see arguments; give the password on stdin")
		}
		return nil
	}
	return cmd
}

func newKeysTokenCommand() *cobra.Command {
	var out keysOutput
	return out.command(&cobra.Command{
		Use:   "token",
		Short: "Make a token for a node's users",
		Long:  "Print a new token for a client's --token, and the hash that goes under 'token' in a node's users. Nothing is stored.",
	}, 0, func(cmd *cobra.Command, _ []string) error {
		token, hash := login.NewToken()
		return printSecret(cmd, out, secretReport{Token: token, Hash: hash}, "for the client:       --token "+token+"\nfor the node's users: token: "+hash)
	})
}

func printSecret(cmd *cobra.Command, out keysOutput, report secretReport, text string) error {
	if out.asJSON {
		return printJSONLine(cmd.OutOrStdout(), report)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), text)
	return err
}

func readPassword(cmd *cobra.Command) ([]byte, error) {
	if file, ok := cmd.InOrStdin().(*os.File); ok && isTerminal(file) {
		return askPassword(cmd, int(file.Fd()))
	}
	text, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), 2*login.MaxPasswordBytes))
	if text = bytes.TrimRight(bytes.TrimPrefix(text, []byte("\ufeff")), "\r\n"); bytes.ContainsAny(text, "\r\n\x00") {
		return nil, usageError(errors.New("stdin is not one line of UTF-8; give the password alone"))
	}
	return text, err
}

func askPassword(cmd *cobra.Command, terminal int) ([]byte, error) {
	state, err := term.GetState(terminal)
	if err != nil {
		return nil, err
	}
	type line struct {
		text []byte
		err  error
	}
	var typed [2]line
	for i, prompt := range [...]string{"password: ", "again: "} {
		fmt.Fprint(cmd.ErrOrStderr(), prompt)
		read := make(chan line, 1)
		go func() {
			text, err := term.ReadPassword(terminal)
			read <- line{text, err}
		}()
		select {
		case typed[i] = <-read:
		case <-cmd.Context().Done(): // Ctrl-C does not end the read, which has turned the echo off
			typed[i].err = errors.Join(errors.New("interrupted"), term.Restore(terminal, state))
		}
		if fmt.Fprintln(cmd.ErrOrStderr()); typed[i].err != nil {
			return nil, typed[i].err
		}
	}
	if !bytes.Equal(typed[0].text, typed[1].text) {
		return nil, usageError(errors.New("the two passwords differ; try again"))
	}
	return typed[0].text, nil
}
