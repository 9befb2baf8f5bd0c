// Package httprpc says how an HTTP or gRPC request is named and how it is
// refused, so that every point of enforcement counts and answers alike.
//
// It is shared within this module and is not offered to other programs.
package httprpc
