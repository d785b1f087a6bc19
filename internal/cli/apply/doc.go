// Package apply makes a deployment match a set of files, and writes such files.
//
// [Read] turns the files into resources, [Compare] has the API say what each would change, and
// [Plan.Apply] makes those changes. Nothing is written until all has been compared, and then only
// where the resource is still as it was compared.
//
// The API does the comparing, as only it knows how values are normalised and which secrets are
// stored. It also keeps the mark of the manager that made each resource, which is what allows pruning.
package apply
