package intake

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/berth-scheduler/berth/pkg/model"
)

const plainJSON = "application/json"

func newAPI(mux *http.ServeMux) huma.API {
	schemas := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	schemas.RegisterTypeAlias(reflect.TypeFor[model.Milli](), reflect.TypeFor[milliSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[model.Size](), reflect.TypeFor[sizeSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[model.Duration](), reflect.TypeFor[durationSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[model.Money](), reflect.TypeFor[moneySchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[model.Moment](), reflect.TypeFor[momentSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[model.Object](), reflect.TypeFor[objectSchema]())
	return humago.New(mux, huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info:    &huma.Info{Title: "Berth", Version: "1"},
			Components: &huma.Components{
				Schemas:         schemas,
				SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
			},
			Security: []map[string][]string{{"token": {}}},
		},
		Formats:                      map[string]huma.Format{plainJSON: huma.DefaultJSONFormat, "json": huma.DefaultJSONFormat},
		DefaultFormat:                plainJSON,
		RejectUnknownQueryParameters: true,
		Transformers:                 []huma.Transformer{rewordParameterErrors},
	})
}

// rewordParameterErrors gives huma's own errors the form of every other.
func rewordParameterErrors(_ huma.Context, _ string, body any) (any, error) {
	own, ok := body.(*huma.ErrorModel)
	if !ok {
		return body, nil
	}
	var problems model.Problems
	for _, detail := range own.Errors {
		problems = append(problems, model.Problem{Path: detail.Location, Message: detail.Message})
	}
	f := invalid(problems...)
	f.Status, f.Title = own.Status, own.Title
	return f, nil
}

// route describes one operation.
type route struct {
	id, method, path, summary string
	// role is the least that may call it. Without one, nobody may.
	role model.Role
	// status is that of success, if not 200 or 204.
	status int
	// body is a value of the body's type. Handlers decode it themselves, to report mistakes as files have them reported.
	body         any
	optionalBody bool
	// writes is set when the operation takes an idempotency key, and may answer 202.
	writes bool
	// streams is the media type of an answer that is not one JSON value.
	streams string
}

// result is a plain answer.
type result[T any] struct{ Body T }

func resultOf[T any](body T, err error) (*result[T], error) { return &result[T]{body}, err }

func register[I, O any](api huma.API, r route, handle func(context.Context, *I) (*O, error)) {
	operation := huma.Operation{OperationID: r.id, Method: r.method, Path: apiPrefix + r.path, Summary: r.summary, DefaultStatus: r.status}
	operation.Extensions = map[string]any{roleExtension: r.role}
	huma.Register(api, operation, func(ctx context.Context, in *I) (*O, error) {
		out, err := handle(ctx, in)
		// A read has caught up with the log by now, which may have had a revocation that was confirmed elsewhere.
		if !r.writes {
			if lapse := callerOf(ctx).lapsed(ctx); lapse != nil {
				return nil, lapse
			}
		}
		if _, stored := errors.AsType[*unconfirmed](err); err != nil && !stored {
			err = failureOf(err)
		}
		return out, err
	})
	item := api.OpenAPI().Paths[operation.Path]
	r.describe(api.OpenAPI().Components.Schemas, map[string]*huma.Operation{
		http.MethodGet: item.Get, http.MethodPost: item.Post, http.MethodDelete: item.Delete,
	}[r.method])
}

// describe adds what huma cannot see in a handler's types.
func (r route) describe(schemas huma.Registry, operation *huma.Operation) {
	content := func(mediaType string, example any) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{mediaType: {Schema: schemas.Schema(reflect.TypeOf(example), true, "")}}
	}
	operation.Responses["default"] = &huma.Response{Description: "The request failed", Content: content(problemJSON, failure{})}
	if r.body != nil {
		operation.RequestBody = &huma.RequestBody{Required: !r.optionalBody, Content: content(plainJSON, r.body)}
	}
	if r.streams != "" {
		operation.Responses["200"].Content = content(r.streams, "")
	}
	if created := operation.Responses["201"]; created != nil {
		operation.Responses["200"] = &huma.Response{Description: "The key was known, and this is what it made", Content: created.Content}
	}
	if r.writes {
		operation.Responses["202"] = &huma.Response{Description: "Stored, and not yet confirmed", Content: content(plainJSON, unconfirmed{})}
		operation.Parameters = append(operation.Parameters, &huma.Param{
			Name: keyHeader, In: "header", Description: "Makes the request safe to repeat. Without one, the answer's header has a new one.",
			Schema: &huma.Schema{Type: huma.TypeString, MaxLength: new(maxKeyBytes)},
		})
	}
}

func serveOpenAPI(mux *http.ServeMux, api huma.API) {
	allowNulls(api.OpenAPI().Components.Schemas)
	document := sync.OnceValues(func() ([]byte, error) { return json.Marshal(api.OpenAPI()) })
	mux.HandleFunc("GET "+apiPrefix+"/openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		data, err := document()
		if err != nil {
			writeFailure(w, corrupt("the API's description", err))
			return
		}
		w.Header().Set("Content-Type", plainJSON)
		_, _ = w.Write(data) // the caller has gone
	})
}

// allowNulls marks the pointers to structs that are written as null, such as a job's reason. Huma does so only for scalars.
func allowNulls(schemas huma.Registry) {
	for name, schema := range schemas.Map() {
		for _, field := range reflect.VisibleFields(schemas.TypeFromRef("#/components/schemas/" + name)) {
			property, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if field.Type.Kind() == reflect.Pointer && slices.Contains(schema.Required, property) && schema.Properties[property].Ref != "" {
				schema.Properties[property] = &huma.Schema{OneOf: []*huma.Schema{schema.Properties[property], {Type: "null"}}}
			}
		}
	}
}

// These stand in for the model's types whose JSON is not what their Go type suggests.
type (
	milliSchema    struct{}
	sizeSchema     struct{}
	durationSchema struct{}
	moneySchema    struct{}
	momentSchema   struct{}
	objectSchema   struct{}
)

// Schema implements huma.SchemaProvider.
func (milliSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeNumber, Minimum: new(0.0), Description: "Up to three decimal places", Examples: []any{8, 0.25}}
}

// Schema implements huma.SchemaProvider.
func (sizeSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Description: "A size with its unit", Examples: []any{"512MiB", "80GiB"}}
}

// Schema implements huma.SchemaProvider.
func (durationSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Description: "A duration with its unit", Examples: []any{"90s", "1h30m", "7d"}}
}

// Schema implements huma.SchemaProvider.
func (moneySchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeNumber, Minimum: new(0.0), Description: "An amount in the currency of the cluster's prices", Examples: []any{12.5}}
}

// Schema implements huma.SchemaProvider.
func (momentSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Description: "A time with its zone, or a duration from now", Examples: []any{"2027-01-31T09:00:00Z", "6h"}}
}

// Schema implements huma.SchemaProvider.
func (objectSchema) Schema(schemas huma.Registry) *huma.Schema {
	object := &huma.Schema{}
	for _, kind := range model.StoredKinds() {
		resource := reflect.TypeOf(model.NewResource(kind))
		if schema := schemas.Schema(resource, false, kind); !slices.Contains(schema.Required, "kind") {
			schema.Properties["kind"] = &huma.Schema{Type: huma.TypeString, Enum: []any{kind}}
			schema.Required = append(schema.Required, "kind")
		}
		object.OneOf = append(object.OneOf, schemas.Schema(resource, true, kind))
	}
	return object
}
