// Package wake tells a goroutine that there is work, without saying what or waiting for it.
package wake

// Signal makes c, which has a capacity of 1, ready to receive from, unless it is already.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
