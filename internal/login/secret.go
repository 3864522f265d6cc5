package login

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"

	"github.com/nats-io/nkeys"
	"golang.org/x/crypto/bcrypt"
)

const (
	// MaxPasswordBytes is all that bcrypt reads.
	MaxPasswordBytes = 72
	// Above maxCost, one wrong guess holds up every other login for many seconds.
	maxCost     = 16
	tokenScheme = "sha256:"
)

var (
	passwordHashSyntax = regexp.MustCompile(`^\$2[abxy]\$\d\d\$[./A-Za-z0-9]{53}$`)
	tokenHashSyntax    = regexp.MustCompile(`^` + tokenScheme + `[0-9a-f]{64}$`)
)

// HashPassword returns a bcrypt hash.
func HashPassword(password []byte) (string, error) {
	if len(password) == 0 || len(password) > MaxPasswordBytes {
		return "", fmt.Errorf("the password is empty or too long; give one of 1 to %d bytes", MaxPasswordBytes)
	}
	hash, err := bcrypt.GenerateFromPassword(password, bcrypt.DefaultCost)
	return string(hash), err
}

// NewToken returns a token that is too random to need a slow hash.
func NewToken() (token, hash string) {
	token = rand.Text()
	return token, hashToken(token)
}

func hashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return tokenScheme + hex.EncodeToString(sum[:])
}

// Check says what is wrong with a user's way to log in, and never repeats it.
func (u User) Check() error {
	ways := 0
	for _, way := range [...]string{u.PasswordHash, u.TokenHash, u.NKey, u.Certificate} {
		if way != "" {
			ways++
		}
	}
	cost, err := bcrypt.Cost([]byte(u.PasswordHash))
	switch {
	case ways != 1:
		return errors.New("it needs one way to log in; give exactly one of password, token, nkey and certificate")
	case u.PasswordHash != "" && (err != nil || !passwordHashSyntax.MatchString(u.PasswordHash)):
		return errors.New("its password is not a bcrypt hash; run `weir keys password`, and give what that prints")
	case cost > maxCost:
		return fmt.Errorf("its password's hash has the cost %d, which would stall logins; make another with `weir keys password`", cost)
	case u.TokenHash != "" && !tokenHashSyntax.MatchString(u.TokenHash):
		return errors.New("its token is not a hash; run `weir keys token`, and give the hash that it prints")
	case u.NKey != "" && !nkeys.IsValidPublicUserKey(u.NKey):
		return errors.New("its nkey is not a user's public key; give the one that starts with U, and leave the seed with the client")
	}
	return nil
}
