// Package transfer carries tenants, sites and domains between files and the admin API.
//
// CSV and JSON Lines have the same flat columns. A [Source] reads either as records of
// text, [Import] turns those into the API's entries and sends them in batches, and [Export]
// writes entries as records again.
//
// Any cell may hold a private key by mistake, or a piece of one, so no message repeats a
// cell that [quotable] has not passed, unless it is one short word.
package transfer
