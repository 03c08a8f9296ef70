package mcp

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"vendofs/control"
	"vendofs/internal/text"
)

// A result has to fit in a model's context, so it is cut short, and says so.
const (
	maxItems = 500       // of each list
	maxBytes = 128 << 10 // of a file or a patch
)

// object returns a call's result as structured content, and as text for older clients.
func object(result any, err error) (*sdk.CallToolResult, error) {
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(result)
	if err != nil {
		return nil, err
	}
	if data, err = shorten(data); err != nil {
		return nil, err
	}
	return &sdk.CallToolResult{StructuredContent: json.RawMessage(data), Content: texts(string(data))}, nil
}

// shorten cuts the lists of a JSON value. An object counts what its lists lost under "omitted".
func shorten(value json.RawMessage) (json.RawMessage, error) {
	if len(value) < 2*maxItems || value[0] != '{' {
		return value, nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(value, &fields); err != nil {
		return nil, err
	}
	omitted := map[string]int{}
	for key, field := range fields {
		var err error
		if field[0] != '[' {
			if fields[key], err = shorten(field); err != nil {
				return nil, err
			}
			continue
		}
		var items []json.RawMessage
		if err := json.Unmarshal(field, &items); err != nil {
			return nil, err
		}
		if len(items) > maxItems {
			omitted[key], items = len(items)-maxItems, items[:maxItems]
		}
		for i := range items {
			if items[i], err = shorten(items[i]); err != nil {
				return nil, err
			}
		}
		fields[key], _ = json.Marshal(items) // they were just parsed
	}
	if len(omitted) > 0 {
		fields["omitted"], _ = json.Marshal(omitted)
	}
	return json.Marshal(fields)
}

func failure(err error) *sdk.CallToolResult {
	result, _ := object(control.Failure{Error: control.ErrorOf(err)}, nil) // a Failure always marshals
	result.IsError = true
	return result
}

func texts(blocks ...string) []sdk.Content {
	content := make([]sdk.Content, len(blocks))
	for i, block := range blocks {
		content[i] = &sdk.TextContent{Text: block}
	}
	return content
}

// page is a stretch of a download.
type page struct {
	data []byte
	next int64 // where the rest starts, or 0 if there is none
}

// readPage reads a page from a download that starts at offset, or of which skip bytes precede it.
func readPage[Request any](ctx context.Context, c *control.Client, e control.Download[Request], request Request, offset, skip int64) (page, error) {
	body, err := e.Open(ctx, c, request)
	if err != nil {
		return page{}, err
	}
	defer body.Close()
	if _, err := io.Copy(io.Discard, io.LimitReader(body, skip)); err != nil {
		return page{}, err
	}
	data, err := io.ReadAll(io.LimitReader(body, maxBytes+1))
	if err != nil || len(data) <= maxBytes {
		return page{data: data}, err
	}
	// A cut inside a character would make both pages look binary.
	end := maxBytes
	for end > maxBytes-utf8.UTFMax+1 && !utf8.RuneStart(data[end]) {
		end--
	}
	return page{data[:end], offset + int64(end)}, nil
}

// content gives the page's bytes as the first block. Any remarks follow in blocks of their own.
func (p page) content() *sdk.CallToolResult {
	blocks := []string{string(p.data)}
	if !utf8.Valid(p.data) || text.IsBinary(p.data) {
		blocks = []string{base64.StdEncoding.EncodeToString(p.data), "[These bytes are not UTF-8 text, and are given in base64.]"}
	}
	return p.with(blocks...)
}

func (p page) with(blocks ...string) *sdk.CallToolResult {
	if p.next > 0 {
		blocks = append(blocks, fmt.Sprintf("[There is more: call again with offset %d.]", p.next))
	}
	return &sdk.CallToolResult{Content: texts(blocks...)}
}
