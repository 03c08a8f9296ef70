package control

import "net/http"

// Endpoint is what the four shapes of call have in common.
//
// The arguments of a POST are its JSON body. Those of a GET or PUT are query parameters with the
// same names, repeated for a list. Any request may add the parameters "session" and "cwd".
type Endpoint struct {
	Method     string
	Route      string
	Sandbox    bool   // a sandbox's socket serves it too
	AnyVersion bool   // served to a client of another version
	MediaType  string // of a download, if not application/octet-stream
}

// Call is an endpoint with one JSON answer.
type Call[Request, Result any] Endpoint

// Download is an endpoint that answers with a stream of bytes.
type Download[Request any] Endpoint

// Upload is an endpoint that takes a stream of bytes, and has one JSON answer.
type Upload[Request, Result any] Endpoint

// Feed is an endpoint that answers with a JSON object a line, for as long as the caller listens.
type Feed[Request, Event any] Endpoint

const (
	get  = http.MethodGet
	post = http.MethodPost
	put  = http.MethodPut

	versionHeader = "Vendofs-Version"
	errorTrailer  = "Vendofs-Error" // a Failure, query-escaped, after a download that broke off

	sessionParam = "session"
	cwdParam     = "cwd"

	jsonType  = "application/json"
	linesType = "application/x-ndjson"
	bytesType = "application/octet-stream"
)

// Notice is news from a call that is still running. One field is set.
type Notice struct {
	Progress *Progress `json:"progress,omitempty"`
	Waiting  *Question `json:"waiting,omitempty"` // the call now waits for a person to answer this
}

// Progress says how many bytes of a long call have been dealt with.
type Progress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

// line is one line of the answer to a Call whose client accepts notices. The last holds the
// result or the error.
type line[Result any] struct {
	Notice
	Result *Result `json:"result,omitempty"`
	Error  *Error  `json:"error,omitempty"`
}
