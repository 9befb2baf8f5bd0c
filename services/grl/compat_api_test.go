package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// offered is the list in docs/reference/compatibility.md.
var offered = []string{
	"enforcement", "enforcement/grlfx", "enforcement/grlgrpc", "enforcement/grlhttp",
	"enforcement/throttler", "enforcement/throttler/throttlegrpc", "loadtest/replay", "schema", "streams",
}

// This follows Go's own api/go1.txt. apidiff would keep a binary baseline, which
// cannot be reviewed and holds the paths of the machine that made it.
func TestPromisedAPI(t *testing.T) {
	const root = "github.com/grl/grl/"
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.Export}}")
	for _, path := range offered {
		list.Args = append(list.Args, root+path)
	}
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	var today []string
	for i, file := range strings.Split(strings.TrimSpace(string(out)), "\n") {
		open := func(string) (io.ReadCloser, error) { return os.Open(file) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(root + offered[i])
		if err != nil {
			t.Fatal(err)
		}
		api := apiLister{prefix: offered[i] + ": ", qualify: func(other *types.Package) string {
			path, ours := strings.CutPrefix(other.Path(), root)
			if ours && !slices.Contains(offered, path) {
				t.Errorf("%s exposes a type of %s, which is not offered", offered[i], path)
			}
			if other == pkg {
				return ""
			}
			return path
		}}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				api.object(pkg.Scope().Lookup(name))
			}
		}
		today = append(today, api.lines...)
	}
	wantKept(t, "api.txt", today)
}

type apiLister struct {
	prefix  string
	qualify types.Qualifier
	lines   []string
}

func (a *apiLister) add(format string, args ...any) {
	a.lines = append(a.lines, a.prefix+fmt.Sprintf(format, args...))
}

// text leaves out the names of a function's parameters, on which no caller depends.
func (a *apiLister) text(t types.Type) string {
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
		}
		return types.NewTuple(vars...)
	}
	if f, ok := t.(*types.Signature); ok && f.TypeParams() == nil {
		t = types.NewSignatureType(nil, nil, nil, unnamed(f.Params()), unnamed(f.Results()), f.Variadic())
	}
	return types.TypeString(t, a.qualify)
}

func (a *apiLister) object(o types.Object) {
	switch o := o.(type) {
	case *types.Const:
		a.add("const %s %s = %s", o.Name(), a.text(o.Type()), o.Val().ExactString())
	case *types.Var:
		a.add("var %s %s", o.Name(), a.text(o.Type()))
	case *types.Func:
		a.add("%s %s", o.Name(), a.text(o.Type()))
	case *types.TypeName:
		a.namedType(o.Name(), o.Type())
	}
}

func (a *apiLister) namedType(name string, t types.Type) {
	if fields, ok := t.Underlying().(*types.Struct); ok {
		a.add("%s struct", name)
		a.fields(name, fields)
	} else {
		// An interface is one line, since a new method breaks those who implement it.
		a.add("%s %s", name, a.text(t.Underlying()))
	}
	if types.Comparable(t) {
		a.add("%s is comparable", name)
	}
	for _, receiver := range []types.Type{t, types.NewPointer(t)} {
		for m := range types.NewMethodSet(receiver).Methods() {
			if m.Obj().Exported() {
				a.add("(%s).%s %s", a.text(receiver), m.Obj().Name(), a.text(m.Type()))
			}
		}
	}
}

// fields gives tags too, since they are the names in JSON.
func (a *apiLister) fields(owner string, s *types.Struct) {
	for i := range s.NumFields() {
		f := s.Field(i)
		if f.Exported() {
			a.add("%s", strings.TrimSpace(fmt.Sprintf("%s.%s %s %s", owner, f.Name(), a.text(f.Type()), s.Tag(i))))
		} else if promoted, ok := f.Type().Underlying().(*types.Struct); ok && f.Embedded() {
			a.fields(owner, promoted)
		}
	}
}
