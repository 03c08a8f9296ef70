package daemon

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"go.yaml.in/yaml/v3"

	"vendofs/control"
)

var update = flag.Bool("update", false, "write control/openapi.yaml from the endpoints and their comments")

const openAPIFile = "../../control/openapi.yaml"

const apiOverview = `The daemon speaks HTTP/1.1 on the Unix socket $VENDOFS_HOME/control.sock.

The arguments of a POST are its JSON body, of at most 1 MiB. Those of a GET or PUT are query parameters.
Unknown fields and parameters are refused. In a path, each byte that is not valid UTF-8 is written in JSON
as a lone surrogate, \udc80 to \udcff.

With "Accept: application/x-ndjson", a call that has news while it runs answers with one Notice a line,
and last with {"result": ...} or {"error": ...}. A download that fails after its first bytes breaks the
connection or, with "TE: trailers", ends with the trailer Vendofs-Error. A feed that fails ends with a Failure.

A sandbox's socket serves only the operations marked x-sandbox.

This file is written by: go test ./internal/daemon -run OpenAPI -update`

func TestOpenAPIDescribesEveryHandler(t *testing.T) {
	want := describeAPI(t)
	if *update {
		must(t, os.WriteFile(openAPIFile, want, 0o644))
	}
	if got := get(os.ReadFile(openAPIFile))(t); !bytes.Equal(got, want) {
		t.Error("control/openapi.yaml differs from the endpoints: run this test with -update, and review the change")
	}
	must(t, loadAPI(t).Validate(t.Context()))
}

func loadAPI(t *testing.T) *openapi3.T {
	return get(openapi3.NewLoader().LoadFromFile(openAPIFile))(t)
}

// declarations is what reflection cannot tell about a package.
type declarations struct {
	docs      map[string]string // by Name, or Type.Field
	enums     map[string][]any  // by type
	endpoints map[string]string // the variable's name, by "METHOD route"
}

func readDeclarations(t *testing.T, dirs ...string) declarations {
	d := declarations{map[string]string{}, map[string][]any{}, map[string]string{}}
	for _, dir := range dirs {
		for _, path := range get(filepath.Glob(dir + "/*.go"))(t) {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file := get(parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments))(t)
			for _, decl := range file.Decls {
				if group, ok := decl.(*ast.GenDecl); ok {
					for _, spec := range group.Specs {
						d.read(file.Name.Name+".", group, spec)
					}
				}
			}
		}
	}
	return d
}

func (d declarations) read(pkg string, group *ast.GenDecl, spec ast.Spec) {
	prose := func(c *ast.CommentGroup) string { return strings.Join(strings.Fields(c.Text()), " ") }
	text := func(e ast.Expr) string {
		s, _ := strconv.Unquote(e.(*ast.BasicLit).Value)
		return s
	}
	switch spec := spec.(type) {
	case *ast.TypeSpec:
		d.docs[pkg+spec.Name.Name] = prose(group.Doc)
		if fields, ok := spec.Type.(*ast.StructType); ok {
			for _, f := range fields.Fields.List {
				for _, name := range f.Names {
					d.docs[pkg+spec.Name.Name+"."+name.Name] = prose(f.Comment)
				}
			}
		}
	case *ast.ValueSpec:
		if len(spec.Values) != 1 {
			return
		}
		switch value := spec.Values[0].(type) {
		case *ast.BasicLit:
			if named, ok := spec.Type.(*ast.Ident); ok && value.Kind == token.STRING {
				d.enums[pkg+named.Name] = append(d.enums[pkg+named.Name], text(value))
			}
		case *ast.CompositeLit: // every one at the top of the package is an endpoint
			method, route := value.Elts[0].(*ast.KeyValueExpr).Value, value.Elts[1].(*ast.KeyValueExpr).Value
			d.endpoints[strings.ToUpper(method.(*ast.Ident).Name)+" "+text(route)] = spec.Names[0].Name
			d.docs[spec.Names[0].Name] = prose(spec.Doc)
		}
	}
}

// describer builds the OpenAPI document.
type describer struct {
	declarations
	api *openapi3.T
}

func describeAPI(t *testing.T) []byte {
	d := describer{readDeclarations(t, "../../control", "../../fault"), &openapi3.T{
		OpenAPI: "3.0.3", Paths: openapi3.NewPaths(),
		Info: &openapi3.Info{Title: "vendofs control socket", Version: "1", Description: apiOverview},
		Components: &openapi3.Components{Schemas: openapi3.Schemas{}, Parameters: openapi3.ParametersMap{
			"session": {Value: openapi3.NewQueryParameter("session").WithSchema(openapi3.NewStringSchema()).
				WithDescription("The name or id of the session to act in. Default: the one whose mount holds cwd.")},
			"cwd": {Value: openapi3.NewQueryParameter("cwd").WithSchema(openapi3.NewStringSchema()).
				WithDescription("The caller's working directory, where relative paths start.")},
		}},
	}}
	d.schema(reflect.TypeFor[control.Notice]())
	d.api.Components.Responses = openapi3.ResponseBodies{"Failure": {Value: openapi3.NewResponse().
		WithDescription("The call failed. The status follows from the error's code.").
		WithJSONSchemaRef(d.schema(reflect.TypeFor[control.Failure]()))}}
	for _, h := range new(Daemon).handlers() {
		name, declared := d.endpoints[h.Method+" "+h.Route]
		if !declared {
			t.Errorf("%s %s has two handlers", h.Method, h.Route)
		}
		delete(d.endpoints, h.Method+" "+h.Route)
		d.api.AddOperation(h.Route, h.Method, d.operation(name, h))
	}
	for _, name := range d.endpoints {
		t.Errorf("control.%s has no handler", name)
	}

	var tree yaml.Node // through JSON, which is what the document knows how to become
	must(t, yaml.Unmarshal(get(json.Marshal(d.api))(t), &tree))
	plainStyle(&tree)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	must(t, encoder.Encode(inReadingOrder(tree.Content[0])))
	return out.Bytes()
}

func plainStyle(n *yaml.Node) {
	n.Style = 0
	flat := n.Kind != yaml.ScalarNode
	for _, child := range n.Content {
		plainStyle(child)
		flat = flat && child.Kind == yaml.ScalarNode && len(child.Value) < 60
	}
	if flat {
		n.Style = yaml.FlowStyle
	}
}

func inReadingOrder(top *yaml.Node) *yaml.Node {
	ordered := &yaml.Node{Kind: yaml.MappingNode}
	for _, key := range []string{"openapi", "info", "paths", "components"} {
		for i := 0; i < len(top.Content); i += 2 {
			if top.Content[i].Value == key {
				ordered.Content = append(ordered.Content, top.Content[i:i+2]...)
			}
		}
	}
	return ordered
}

func (d describer) operation(name string, h control.Handler) *openapi3.Operation {
	op := &openapi3.Operation{OperationID: name, Description: d.docs[name], Parameters: openapi3.Parameters{
		{Ref: "#/components/parameters/session"}, {Ref: "#/components/parameters/cwd"},
	}}
	if h.Sandbox {
		op.Extensions = map[string]any{"x-sandbox": true}
	}
	stream := openapi3.NewContentWithSchema(openapi3.NewStringSchema().WithFormat("binary"), []string{cmp.Or(h.MediaType, "application/octet-stream")})
	if h.Method != http.MethodPost {
		for _, f := range d.fields(h.Request) {
			param := openapi3.NewQueryParameter(f.name).WithDescription(f.doc).WithRequired(f.required)
			param.Schema = f.schema
			op.AddParameter(param)
		}
	} else if h.Request.NumField() > 0 {
		op.RequestBody = &openapi3.RequestBodyRef{Value: openapi3.NewRequestBody().WithJSONSchemaRef(d.schema(h.Request))}
	}
	answer := openapi3.NewResponse().WithDescription("Done.")
	switch h.Shape {
	case control.DownloadShape:
		answer.WithContent(stream)
	case control.FeedShape:
		answer.WithDescription("One event a line.").WithContent(openapi3.NewContentWithSchemaRef(d.schema(h.Result), []string{"application/x-ndjson"}))
	case control.UploadShape:
		op.RequestBody = &openapi3.RequestBodyRef{Value: openapi3.NewRequestBody().WithContent(stream)}
		fallthrough
	case control.CallShape:
		answer.WithJSONSchemaRef(d.schema(h.Result))
	}
	op.Responses = openapi3.NewResponses(openapi3.WithName("200", answer))
	op.Responses.Set("default", &openapi3.ResponseRef{Ref: "#/components/responses/Failure"})
	return op
}

type apiField struct {
	name, doc string
	required  bool
	schema    *openapi3.SchemaRef
}

func (d describer) fields(t reflect.Type) (all []apiField) {
	for f := range t.Fields() {
		switch name, options, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case !f.Anonymous:
			all = append(all, apiField{name, d.docs[t.String()+"."+f.Name], options == "", d.schema(f.Type)})
		case f.Type.Kind() == reflect.Pointer:
			for _, inner := range d.fields(f.Type.Elem()) {
				inner.required = false
				all = append(all, inner)
			}
		default:
			all = append(all, d.fields(f.Type)...)
		}
	}
	return all
}

func (d describer) schema(t reflect.Type) *openapi3.SchemaRef {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return openapi3.NewDateTimeSchema().NewRef()
	case t == reflect.TypeFor[control.Duration]():
		return openapi3.NewStringSchema().WithPattern(`^([0-9.]+(ns|us|µs|ms|s|m|h))+$|^[0-9]+d$`).NewRef()
	case kind == reflect.Pointer:
		return d.schema(t.Elem())
	case kind == reflect.Slice:
		list := openapi3.NewArraySchema()
		list.Items = d.schema(t.Elem())
		return list.NewRef()
	case kind == reflect.String:
		return openapi3.NewStringSchema().WithEnum(d.enums[t.String()]...).NewRef()
	case kind == reflect.Bool:
		return openapi3.NewBoolSchema().NewRef()
	case kind != reflect.Struct:
		return openapi3.NewInt64Schema().NewRef()
	}
	if d.api.Components.Schemas[t.Name()] == nil {
		object := openapi3.NewObjectSchema().WithoutAdditionalProperties()
		object.Description = d.docs[t.String()]
		for _, f := range d.fields(t) {
			if f.schema.Ref == "" {
				f.schema.Value.Description = f.doc
			}
			if object.Properties[f.name] = f.schema; f.required {
				object.Required = append(object.Required, f.name)
			}
		}
		d.api.Components.Schemas[t.Name()] = object.NewRef()
	}
	return &openapi3.SchemaRef{Ref: "#/components/schemas/" + t.Name()}
}
