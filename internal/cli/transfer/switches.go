package transfer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A spreadsheet saves a truth value in the language that it is set to, and people type yes and no
// in theirs. The words are in capitals, as Turkish and Greek have two small forms of one.
var (
	yesWords = strings.Fields(`YES Y TRUE T 1 1.0 ON
		WAHR VRAI VERDADERO VERDADEIRO VERO WAAR SANT SANN SAND TOSI PRAWDA PRAVDA IGAZ ADEVĂRAT DOĞRU ИСТИНА ІСТИНА ΑΛΗΘΕΣ ΑΛΗΘΈΣ
		JA OUI SÍ SÌ SI SIM KYLLÄ TAK ANO IGEN DA EVET ДА ТАК ΝΑΙ ΝΑΊ 是 はい 예`)
	noWords = strings.Fields(`NO N FALSE F 0 0.0 OFF
		FALSCH FAUX FALSO ONWAAR FALSKT USANN FALSK EPÄTOSI FAŁSZ NEPRAVDA HAMIS FALS YANLIŞ ЛОЖЬ ХИБНІСТЬ ΨΕΥΔΕΣ ΨΕΥΔΈΣ
		NEIN NON NÃO NEE NEJ NEI EI NIE NE NEM NU HAYIR НЕТ НІ ΟΧΙ ΌΧΙ 否 いいえ 아니요`)
)

// word matches what a person or a spreadsheet writes, and the base64 of a key hardly ever does.
var word = regexp.MustCompile(`^(?:\p{Lu}?[\p{Ll}\p{Lo}\pM]{1,12}|\p{Lu}{1,12})$`)

func parseSwitch(text string) (bool, error) {
	switch capitals := strings.ToUpper(text); {
	case slices.Contains(yesWords, capitals):
		return true, nil
	case slices.Contains(noWords, capitals):
		return false, nil
	case word.MatchString(text):
		return false, fmt.Errorf("%q is no word for true or false that Shingle knows; give yes or no", text)
	}
	return false, errors.New("give yes or no")
}
