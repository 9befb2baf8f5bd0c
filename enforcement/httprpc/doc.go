// Package httprpc says how an HTTP or gRPC request is named, what attributes it
// has and how it is answered, so that every point of enforcement does these alike.
//
// It is shared within this module and is not offered to other programs.
package httprpc
