package certfiles

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/certs"
)

// sampleSize is how many of a CA's certificates are asked which account ordered them.
const sampleSize = 200

// An Account is an ACME account.
type Account struct {
	Directory, URL string
	// Key is PEM.
	Key string
}

// Accounts yields, for each CA, the account that Caddy orders with. An error is about one CA,
// and the others still follow.
func (c *Caddy) Accounts() iter.Seq2[Account, error] {
	return func(yield func(Account, error) bool) {
		issuers, err := c.sorted(accountsKey)
		if err != nil {
			yield(Account{}, err)
		}
		for _, issuer := range issuers {
			a, err := c.accountAt(issuer)
			if err != nil {
				err = fmt.Errorf("%s: %w", path.Join(accountsKey, issuer), err)
			}
			if (err != nil || a != Account{}) && !yield(a, err) {
				return
			}
		}
	}
}

// accountAt returns the zero Account if the issuer has none.
func (c *Caddy) accountAt(issuer string) (Account, error) {
	users := path.Join(accountsKey, issuer, "users")
	emails, err := c.sorted(users)
	if err != nil || len(emails) == 0 {
		return Account{}, err
	}
	var accounts []Account
	for _, email := range emails {
		a, err := c.readAccount(path.Join(users, email))
		if err != nil {
			return Account{}, fmt.Errorf("%s: %w", email, err)
		}
		accounts = append(accounts, a)
	}

	directory, orders := c.sample(issuer)
	slices.SortFunc(accounts, func(a, b Account) int { return cmp.Compare(orders[b.URL], orders[a.URL]) })
	a := accounts[0]
	if len(accounts) > 1 && orders[a.URL] == orders[accounts[1].URL] {
		return Account{}, fmt.Errorf("it has %d accounts, and the certificates do not show which is in use", len(accounts))
	}
	a.Directory = cmp.Or(directory, guessDirectory(issuer, a.URL))
	if a.Directory == "" {
		return Account{}, errors.New("no certificate gives the URL of this CA's directory")
	}
	return a, nil
}

func (c *Caddy) readAccount(folder string) (Account, error) {
	files, err := c.sorted(folder)
	if err != nil {
		return Account{}, err
	}
	i := slices.IndexFunc(files, func(name string) bool { return path.Ext(name) == ".key" })
	if i < 0 {
		return Account{}, errors.New("it has no key")
	}
	stem := path.Join(folder, strings.TrimSuffix(files[i], ".key"))
	key, err := c.storage.read(stem + ".key")
	if err == nil {
		_, err = certs.ParseKey(key)
	}
	if err != nil {
		return Account{}, fmt.Errorf("its key: %w", err)
	}
	var registration struct{ Location string }
	if data, err := c.storage.read(stem + ".json"); err != nil || json.Unmarshal(data, &registration) != nil {
		return Account{}, errors.New("its registration is missing or damaged")
	}
	return Account{URL: registration.Location, Key: asText(key)}, nil
}

// sample returns an issuer's directory, and how many of some of its certificates each account ordered.
func (c *Caddy) sample(issuer string) (directory string, orders map[string]int) {
	orders = make(map[string]int)
	n := 0
	for stem, err := range c.storage.list(path.Join(certificatesKey, issuer)) {
		n++
		if err != nil || n > sampleSize {
			break
		}
		if ca, account := c.provenance(issuer, stem); issuerOf(ca) == issuer {
			directory = ca
			orders[account]++
		}
	}
	return directory, orders
}

// guessDirectory tries the paths that public CAs use on the host of an account's URL. The
// issuer's name has lost too much of the directory's URL to give it back, but can confirm it.
func guessDirectory(issuer, account string) string {
	u, err := url.Parse(account)
	if err != nil {
		return ""
	}
	for _, p := range []string{"/directory", "/acme/directory", "/v2/DV90"} {
		if directory := "https://" + u.Host + p; issuerOf(directory) == issuer {
			return directory
		}
	}
	return ""
}

var unsafeInKey = regexp.MustCompile(`[^\w@.-]`)

// issuerOf returns the name of the folders that Caddy keeps for the CA with this directory.
func issuerOf(directory string) string {
	u, err := url.Parse(directory)
	if err != nil {
		return ""
	}
	key := strings.NewReplacer(":", "-", "/", "-").Replace(u.Host + strings.TrimRight(u.Path, "/"))
	return unsafeInKey.ReplaceAllString(strings.ToLower(key), "")
}
