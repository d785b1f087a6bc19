package doctor

import shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"

// addMissing adds a failure for the processes of a kind that have gone without a goodbye.
func (e *exam) addMissing(kind shinglev1.MissingProcess_Kind, code shinglev1.Finding_Code, noun string) {
	e.addAny(those(e.Cluster.GetMissing(), func(m *shinglev1.MissingProcess) bool { return m.GetKind() == kind }),
		failure, code, noun+" that have gone without a goodbye, may still be serving, and hold up every wait",
		"Start them or mend their network. If no visitor can reach one, run `shingle cluster dismiss ID`.")
}
