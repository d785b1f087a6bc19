// Package imports has the test of which packages may import which.
package imports
