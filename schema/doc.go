// Package schema holds the words that every part of GRL shares: buckets,
// zones, rules and the ratio message. It does no network I/O.
package schema
