package broker

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

const someHash = "$2a$10$N9qo8uLOickgx2ZMRZoMyeIjZAgcfl7p92ldGxad68LJZdL17lhWy"

func TestLoadConfigReadsUsersAndLimits(t *testing.T) {
	got, err := LoadConfig("testdata/users.yaml")
	want := Config{
		Creds: "station.creds", TLS: TLS{Cert: "node.pem", Key: "node.key", CA: "clients.pem"},
		Users: []User{
			{
				Name: "operator", PasswordHash: someHash, Queries: true, Publish: Subjects{Allow: []string{"plant.*.valve"}},
				Subscribe: Subjects{Allow: []string{"plant.>", "$WEIR.EVENT.>"}, Deny: []string{"plant.recipe.>"}},
			},
			{Name: "pump", Certificate: "pump-7.example", Publish: Subjects{Allow: []string{"plant.pump.>"}}},
			user("bot", nil, everything),
		},
		Topics: []Topic{{Subject: "plant.recipe.>", MaxPriority: new(3), Confidentiality: "plant/north"}},
		Limits: Limits{EventBytes: 64 << 10, Attributes: 32, AttributeBytes: 4096, Subscriptions: 100, Connections: 20, EventsPerSecond: 500},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestBadUsersAreRefusedWithoutShowingASecret(t *testing.T) {
	const ann = "- {name: ann, password: " + someHash
	for text, want := range map[string]string{
		"- {name: ann, password: 31337}":                           "run `weir keys password`",
		"- {name: ann, password: x31337}":                          "run `weir keys password`",
		"- {name: ann, password: x,31337}":                         "quote a value that holds a comma",
		"- {name: ann, password=x31337}":                           "a space after the colon",
		"- {name: ann, token: x31337}":                             "run `weir keys token`",
		"- {name: ann, nkey: SU31337}":                             "leave the seed with the client",
		"- {name: 'ann:31337'}":                                    "has a bad name",
		"- ann:31337":                                              "not a list of maps",
		"  ann: 31337":                                             "not a list of maps",
		"- {name: ann, certificate: a}":                            "give tls a cert, a key and a ca",
		ann + ", token: 31337}":                                    "exactly one of",
		ann + "}\n" + ann + "}":                                    "given twice",
		ann + ", publish: {alow: [a]}}":                            `did you mean "allow"`,
		ann + ", publish: {deny: 'a,b'}}":                          "has a comma",
		ann + ", publish: [plant.tank*]}":                          "a wildcard inside a token",
		"- name: a\n  nkey: x\n  subscribe: >\n":                   "the subject is empty",
		"- {name: a, certificate: x}\n- {name: b, certificate: x}": "the same login",
	} {
		_, err := loadConfigText(t, "users:\n"+text)
		if !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		} else if _, cause, _ := strings.Cut(err.Error(), "weir.yaml"); strings.Contains(cause, "31337") {
			t.Errorf("%q shows the secret: %v", text, err)
		}
	}
}
