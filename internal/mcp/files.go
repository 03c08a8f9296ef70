package mcp

import (
	"bytes"
	"context"
	"encoding/base64"
	"strconv"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"vendofs/control"
	"vendofs/fault"
)

type listArgs struct {
	pathArgs
	Offset uint32 `json:"offset,omitempty" jsonschema:"how many entries to skip, to go on with a long listing"`
}

type readArgs struct {
	pathArgs
	Offset int64  `json:"offset,omitempty" jsonschema:"the byte to start at"`
	Length uint32 `json:"length,omitempty" jsonschema:"how many bytes to read; default: to the end"`
}

type writeArgs struct {
	pathArgs
	Content string `json:"content" jsonschema:"the text to write"`
	Base64  bool   `json:"base64,omitempty" jsonschema:"content is bytes in base64"`
	Append  bool   `json:"append,omitempty" jsonschema:"add to the end of the file"`
	Mode    string `json:"mode,omitempty" jsonschema:"permissions in octal, such as 755; default: as they are, or 644"`
}

type removeArgs struct {
	pathArgs
	Recursive bool `json:"recursive,omitempty" jsonschema:"remove a directory with all that it holds"`
}

type transferArgs struct {
	From control.Path `json:"from" jsonschema:"a file or directory"`
	To   control.Path `json:"to" jsonschema:"its new path"`
}

func (a transferArgs) request() control.TransferRequest { return control.TransferRequest(a) }

func (s server) addFileTools() {
	addCall(s, "stat", reads, "Describe a file, directory or symlink.", control.Stat, pathArgs.request)
	addTool(s, "list_directory", reads, "List a directory, sorted by name.", listDirectory)
	addTool(s, "read_file", reads, "Read a file as the session sees it, staged changes included.", readFile)
	addTool(s, "write_file", changes, "Replace a file or append to it, and make its parents. The change is staged until commit.", writeFile)
	addCall(s, "mkdir", adds, "Make a directory and its parents.", control.Mkdir, pathArgs.request)
	addCall(s, "remove", changes, "Remove a file or directory.", control.Remove, func(a removeArgs) control.RemoveRequest {
		return control.RemoveRequest{Path: a.Path, Recursive: a.Recursive}
	})
	addCall(s, "copy", changes, "Copy a file or a tree.", control.Copy, transferArgs.request)
	addCall(s, "move", changes, "Rename a file or a tree.", control.Move, transferArgs.request)
}

func listDirectory(ctx context.Context, c *control.Client, a listArgs) (*sdk.CallToolResult, error) {
	listing, err := control.ReadDir.Call(ctx, c, a.request())
	listing.Entries = listing.Entries[min(int(a.Offset), len(listing.Entries)):]
	return object(listing, err)
}

func readFile(ctx context.Context, c *control.Client, a readArgs) (*sdk.CallToolResult, error) {
	if a.Offset < 0 {
		return nil, negativeOffset()
	}
	request := control.ReadRequest{Path: a.Path, Offset: a.Offset, Length: maxBytes + 1}
	if a.Length > 0 {
		request.Length = min(request.Length, int64(a.Length))
	}
	p, err := readPage(ctx, c, control.ReadFile, request, a.Offset, 0)
	return p.content(), err
}

func writeFile(ctx context.Context, c *control.Client, a writeArgs) (*sdk.CallToolResult, error) {
	request := control.WriteRequest{Path: a.Path, Append: a.Append}
	if a.Mode != "" {
		mode, err := strconv.ParseUint(a.Mode, 8, 12)
		if err != nil || mode == 0 {
			return nil, fault.At(fault.Invalid, string(a.Path), "mode %q is not permissions in octal, such as 644 or 755", a.Mode)
		}
		request.Mode = uint16(mode)
	}
	data := []byte(a.Content)
	if a.Base64 {
		var err error
		if data, err = base64.StdEncoding.DecodeString(a.Content); err != nil {
			return nil, fault.At(fault.Invalid, string(a.Path), "content: %w", err)
		}
	}
	return object(control.WriteFile.Send(ctx, c, request, bytes.NewReader(data)))
}
