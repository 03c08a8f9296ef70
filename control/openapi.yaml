openapi: 3.0.3
info:
  description: |-
    The daemon speaks HTTP/1.1 on the Unix socket $VENDOFS_HOME/control.sock.

    The arguments of a POST are its JSON body, of at most 1 MiB. Those of a GET or PUT are query parameters.
    Unknown fields and parameters are refused. In a path, each byte that is not valid UTF-8 is written in JSON
    as a lone surrogate, \udc80 to \udcff.

    With "Accept: application/x-ndjson", a call that has news while it runs answers with one Notice a line,
    and last with {"result": ...} or {"error": ...}. A download that fails after its first bytes breaks the
    connection or, with "TE: trailers", ends with the trailer Vendofs-Error. A feed that fails ends with a Failure.

    A sandbox's socket serves only the operations marked x-sandbox.

    This file is written by: go test ./internal/daemon -run OpenAPI -update
  title: vendofs control socket
  version: "1"
paths:
  /metrics:
    get:
      description: Metrics streams counters in Prometheus's text format.
      operationId: Metrics
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      responses:
        "200":
          content:
            text/plain; version=0.0.4:
              schema: {format: binary, type: string}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/access:
    get:
      description: Grants lists the grants on an app.
      operationId: Grants
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: path
          required: true
          schema: {type: string}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/GrantList'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/access/expel:
    post:
      description: Expel takes an org away from every session that a user has now.
      operationId: Expel
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ExpelRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ExpelResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/access/grant:
    post:
      description: Grant gives a principal a level on an app, and creates the app if need be.
      operationId: Grant
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/GrantRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/GrantList'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/access/revoke:
    post:
      description: Revoke takes a principal's grant on an app away.
      operationId: Revoke
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/RevokeRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/GrantList'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/approvals:
    get:
      description: Approvals lists the open questions, and those that a crash cut short.
      operationId: Approvals
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - description: only this user's
          in: query
          name: owner
          schema: {type: string}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ApprovalList'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/approvals/approve:
    post:
      description: Approve allows a question. If it is a commit's, the result says how landing it went.
      operationId: Approve
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/AnswerRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/AnswerResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/approvals/deny:
    post:
      description: Deny refuses a question.
      operationId: Deny
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/AnswerRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/AnswerResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/approvals/diff:
    get:
      description: ReviewDiff streams that change set as a patch. Its bytes are not escaped for a terminal.
      operationId: ReviewDiff
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: id
          required: true
          schema: {type: string}
      responses:
        "200":
          content:
            application/octet-stream:
              schema: {format: binary, type: string}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/approvals/review:
    get:
      description: Review describes an open question, and sums up the change set that it is bound to.
      operationId: Review
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: id
          required: true
          schema: {type: string}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ReviewResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/ask:
    post:
      description: Ask puts any question to a person, and waits. It needs no session. A denial is an error.
      operationId: Ask
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/AskRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/AskResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/audit/ask:
    post:
      description: RecordAsk records that a question is about to be shown.
      operationId: RecordAsk
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/AskRecord'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Recorded'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/audit/late-settle:
    post:
      description: RecordLateSettle records an accepted answer to a parked question, which the ledger finds itself.
      operationId: RecordLateSettle
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/LateSettleRecord'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Recorded'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/audit/leg-closed:
    post:
      description: RecordLegClosed records the end of the work that asked.
      operationId: RecordLegClosed
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/LegRecord'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Recorded'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/audit/log:
    get:
      description: AuditLog streams the ledger as it is on disk, one JSON object a line.
      operationId: AuditLog
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      responses:
        "200":
          content:
            application/octet-stream:
              schema: {format: binary, type: string}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/audit/settle:
    post:
      description: RecordSettle records how the wait for an answer ended.
      operationId: RecordSettle
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SettleRecord'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Recorded'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/audit/verify:
    get:
      description: AuditVerify checks the ledger's hash chain.
      operationId: AuditVerify
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - description: a hash that an earlier check printed
          in: query
          name: head
          schema: {type: string}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/VerifyResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/backup:
    post:
      description: Backup writes a consistent data directory, which mounts nothing by itself.
      operationId: Backup
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/BackupRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/BackupResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/can:
    get:
      description: Can succeeds if the session could commit a path now, and fails as the commit would if not.
      operationId: Can
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: path
          required: true
          schema: {type: string}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CanResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/check:
    post:
      description: Check verifies rows, trees, content, history and journals. Damage is a result, not an error.
      operationId: Check
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CheckResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/checkpoint:
    post:
      description: Checkpoint records the present state of every tracked path.
      operationId: Checkpoint
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/CheckpointRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CheckpointInfo'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/checkpoints:
    get:
      description: Checkpoints lists the checkpoints, oldest first.
      operationId: Checkpoints
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: scope
          schema: {type: string}
        - description: where the directory is now; needed by calls that read or restore files
          in: query
          name: root
          schema: {type: string}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CheckpointList'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/checkpoints/restorable:
    get:
      description: Restorable says whether a rewind to a checkpoint could succeed.
      operationId: Restorable
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: scope
          schema: {type: string}
        - description: where the directory is now; needed by calls that read or restore files
          in: query
          name: root
          schema: {type: string}
        - in: query
          name: id
          required: true
          schema: {type: string}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RestorableResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/commit:
    post:
      description: Commit lands staged changes, all or none. A conflict and a parked question are results; a denial is an error. It sends notices of progress and of waiting for approval.
      operationId: Commit
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/CommitRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CommitResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/daemon:
    get:
      description: DaemonStatus describes the daemon.
      operationId: DaemonStatus
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/DaemonInfo'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/daemon/stop:
    post:
      description: Stop unmounts every session, keeps all staged work, and returns once the data directory is free. If a mount is busy it fails, and the daemon goes on.
      operationId: Stop
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/StopRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/StopResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/diff:
    get:
      description: Diff streams a patch in git's format.
      operationId: Diff
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: scope
          schema: {type: string}
        - description: where the directory is now; needed by calls that read or restore files
          in: query
          name: root
          schema: {type: string}
        - in: query
          name: path
          schema:
            items: {type: string}
            type: array
        - description: 'default: what the session has from the store'
          in: query
          name: from
          schema: {type: string}
        - description: 'default: the present'
          in: query
          name: to
          schema: {type: string}
        - description: only what is under the working directory, named from there
          in: query
          name: relative
          schema: {type: boolean}
      responses:
        "200":
          content:
            application/octet-stream:
              schema: {format: binary, type: string}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/diff/stat:
    get:
      description: DiffStat sums up, file by file, what Diff would stream.
      operationId: DiffStat
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: scope
          schema: {type: string}
        - description: where the directory is now; needed by calls that read or restore files
          in: query
          name: root
          schema: {type: string}
        - in: query
          name: path
          schema:
            items: {type: string}
            type: array
        - description: 'default: what the session has from the store'
          in: query
          name: from
          schema: {type: string}
        - description: 'default: the present'
          in: query
          name: to
          schema: {type: string}
        - description: only what is under the working directory, named from there
          in: query
          name: relative
          schema: {type: boolean}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/DiffSummary'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/discard:
    post:
      description: Discard drops staged changes.
      operationId: Discard
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/DiscardRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/DiscardResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/files/content:
    get:
      description: ReadFile streams a file's bytes.
      operationId: ReadFile
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: path
          required: true
          schema: {type: string}
        - in: query
          name: offset
          schema: {format: int64, type: integer}
        - description: 'default: to the end'
          in: query
          name: length
          schema: {format: int64, type: integer}
      responses:
        "200":
          content:
            application/octet-stream:
              schema: {format: binary, type: string}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
    put:
      description: WriteFile replaces a file or appends to it, all or nothing, and makes its parents.
      operationId: WriteFile
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: path
          required: true
          schema: {type: string}
        - in: query
          name: append
          schema: {type: boolean}
        - description: 'permission bits, in decimal; default: as they are, or 420 (0644)'
          in: query
          name: mode
          schema: {format: int64, type: integer}
      requestBody:
        content:
          application/octet-stream:
            schema: {format: binary, type: string}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileInfo'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/files/copy:
    post:
      description: Copy copies a file or a tree.
      operationId: Copy
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/TransferRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/None'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/files/list:
    get:
      description: ReadDir lists a directory, sorted by name.
      operationId: ReadDir
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: path
          required: true
          schema: {type: string}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Listing'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/files/mkdir:
    post:
      description: Mkdir makes a directory and its parents.
      operationId: Mkdir
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/PathRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/None'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/files/move:
    post:
      description: Move renames a file or a tree.
      operationId: Move
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/TransferRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/None'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/files/remove:
    post:
      description: Remove removes a path.
      operationId: Remove
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/RemoveRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/None'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/files/stat:
    get:
      description: Stat describes a path.
      operationId: Stat
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: path
          required: true
          schema: {type: string}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileInfo'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/fork:
    post:
      description: Fork makes an independent copy of the caller's session.
      operationId: Fork
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ForkRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/gc:
    post:
      description: GC applies retention, and deletes the content that nothing needs.
      operationId: GC
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/GCResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/history/adopt:
    post:
      description: Adopt copies another history into an empty one.
      operationId: Adopt
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/AdoptRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CheckpointList'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/history/annul:
    post:
      description: Annul withdraws tracks whose edits never happened.
      operationId: Annul
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/TrackRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/TrackResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/history/archive:
    get:
      description: Export streams a history with its content as one archive.
      operationId: Export
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: scope
          schema: {type: string}
        - description: where the directory is now; needed by calls that read or restore files
          in: query
          name: root
          schema: {type: string}
      responses:
        "200":
          content:
            application/octet-stream:
              schema: {format: binary, type: string}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
    put:
      description: Import fills an empty history from an archive.
      operationId: Import
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: scope
          schema: {type: string}
        - description: where the directory is now; needed by calls that read or restore files
          in: query
          name: root
          schema: {type: string}
      requestBody:
        content:
          application/octet-stream:
            schema: {format: binary, type: string}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CheckpointList'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/history/reap:
    post:
      description: Reap removes every checkpoint but those given.
      operationId: Reap
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ReapRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ReapResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/history/track:
    post:
      description: Track records files of a plain directory as they are before an edit.
      operationId: Track
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/TrackRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/TrackResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/log:
    get:
      description: Log lists commits, newest first, and with a path also that path's revisions.
      operationId: Log
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - description: a file, or a directory with all below it
          in: query
          name: path
          schema: {type: string}
        - description: 'default: no limit'
          in: query
          name: limit
          schema: {format: int64, type: integer}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/LogResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/mount:
    post:
      description: Mount opens or resumes a session, and returns once it is usable at a directory.
      operationId: Mount
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/MountRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/refresh:
    post:
      description: Refresh brings in what others have committed.
      operationId: Refresh
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RefreshResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/resolve:
    post:
      description: Resolve settles conflicts.
      operationId: Resolve
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ResolveRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ResolveResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/revert:
    post:
      description: Revert stages the inverse of a commit.
      operationId: Revert
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/RevertRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RevertResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/rewind:
    post:
      description: Rewind puts tracked paths back as they were at a checkpoint.
      operationId: Rewind
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/RewindRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RewindResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/sandboxes/close:
    post:
      description: CloseSandbox does what leaving the feed does, and waits until it is done.
      operationId: CloseSandbox
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/CloseSandboxRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/open:
    post:
      description: OpenSandbox opens or resumes a session, and gives it a socket that serves that session alone. The feed has one event. The socket, and a mount made for it, last as long as the feed is open.
      operationId: OpenSandbox
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SandboxRequest'}
      responses:
        "200":
          content:
            application/x-ndjson:
              schema: {$ref: '#/components/schemas/Sandbox'}
          description: One event a line.
        default: {$ref: '#/components/responses/Failure'}
  /v1/sessions:
    get:
      description: Sessions lists the open sessions, or the closed ones.
      operationId: Sessions
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: closed
          schema: {type: boolean}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SessionList'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/sessions/close:
    post:
      description: Close unmounts a session and frees its name. It can be reopened for seven days.
      operationId: Close
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/CloseRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/sessions/open:
    post:
      description: Open opens a session, or resumes the open one of that name. It needs no mount.
      operationId: Open
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/OpenRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/sessions/reopen:
    post:
      description: Reopen brings a closed session back, without its ttl.
      operationId: Reopen
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ReopenRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/show:
    get:
      description: Show streams the committed bytes of a file, or the target of a symlink.
      operationId: Show
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - in: query
          name: path
          required: true
          schema: {type: string}
        - description: 'default: the newest'
          in: query
          name: rev
          schema: {format: int64, type: integer}
      responses:
        "200":
          content:
            application/octet-stream:
              schema: {format: binary, type: string}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/status:
    get:
      description: Status says what a commit would land, and what stands in its way.
      operationId: Status
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/StatusResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
      x-sandbox: true
  /v1/store/copy:
    post:
      description: CopyStore copies the embedded store, with its history, into an empty Postgres database.
      operationId: CopyStore
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/CopyStoreRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CopyStoreResult'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/store/daemons:
    get:
      description: Daemons lists the daemons that share the store.
      operationId: Daemons
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/PeerList'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/store/forget:
    post:
      description: Forget lets retention remove what a daemon that has gone for good still holds.
      operationId: Forget
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ForgetRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/PeerList'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/unmount:
    post:
      description: Unmount takes a session off its directory. Staged work stays.
      operationId: Unmount
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/UnmountRequest'}
      responses:
        "200":
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
          description: Done.
        default: {$ref: '#/components/responses/Failure'}
  /v1/watch:
    get:
      description: Watch streams commits, questions and their outcomes. With no session, it streams everyone's.
      operationId: Watch
      parameters:
        - {$ref: '#/components/parameters/session'}
        - {$ref: '#/components/parameters/cwd'}
        - description: 'an event''s cursor, or a commit''s number; default: now'
          in: query
          name: since
          schema: {type: string}
      responses:
        "200":
          content:
            application/x-ndjson:
              schema: {$ref: '#/components/schemas/Event'}
          description: One event a line.
        default: {$ref: '#/components/responses/Failure'}
components:
  parameters:
    cwd:
      description: The caller's working directory, where relative paths start.
      in: query
      name: cwd
      schema: {type: string}
    session:
      description: 'The name or id of the session to act in. Default: the one whose mount holds cwd.'
      in: query
      name: session
      schema: {type: string}
  responses:
    Failure:
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}
      description: The call failed. The status follows from the error's code.
  schemas:
    AdoptRequest:
      additionalProperties: false
      description: 'AdoptRequest names the history to copy: a scope''s or a session''s.'
      properties:
        fromScope: {type: string}
        fromSession: {type: string}
        root:
          description: where the directory is now; needed by calls that read or restore files
          type: string
        scope: {type: string}
      type: object
    AnswerRequest:
      additionalProperties: false
      description: AnswerRequest answers a question.
      properties:
        as: {description: 'the approver; default: the login name', type: string}
        id: {type: string}
        reason: {type: string}
      required: [id]
      type: object
    AnswerResult:
      additionalProperties: false
      description: AnswerResult is an answer that counted.
      properties:
        approvalId: {type: string}
        landed: {$ref: '#/components/schemas/CommitResult'}
        outcome:
          description: allowed or denied
          enum: [ok, conflict, parked, allowed, denied, withdrawn]
          type: string
      required: [approvalId, outcome]
      type: object
    ApprovalList:
      additionalProperties: false
      description: ApprovalList holds the open questions, oldest first, and the verdicts on crashed ones, newest first.
      properties:
        crashConverged:
          items: {$ref: '#/components/schemas/Crashed'}
          type: array
        pending:
          items: {$ref: '#/components/schemas/Question'}
          type: array
      required: [pending, crashConverged]
      type: object
    AskRecord:
      additionalProperties: false
      description: AskRecord is an ask line.
      properties:
        approvalId: {type: string}
        digest: {type: string}
        expiresAtMs: {format: int64, type: integer}
        legTracked: {description: the end of the leg will be recorded, type: boolean}
        mintedAtMs: {description: 'default: now', format: int64, type: integer}
        owner: {type: string}
        sessionId: {type: string}
        sourceTaskId: {type: string}
        taskId: {type: string}
        toolCallId: {type: string}
        toolName: {type: string}
      required: [approvalId, taskId, toolName, expiresAtMs]
      type: object
    AskRequest:
      additionalProperties: false
      description: AskRequest is a question about anything.
      properties:
        detail: {type: string}
        noWait: {description: park it at once, type: boolean}
        tool: {type: string}
      required: [tool]
      type: object
    AskResult:
      additionalProperties: false
      description: AskResult is a question that was not denied.
      properties:
        approvalId: {type: string}
        by: {type: string}
        status:
          description: allowed or parked
          enum: [ok, conflict, parked, allowed, denied, withdrawn]
          type: string
      required: [status, approvalId]
      type: object
    BackupRequest:
      additionalProperties: false
      description: BackupRequest names a directory that is empty or does not exist.
      properties:
        dir: {type: string}
      required: [dir]
      type: object
    BackupResult:
      additionalProperties: false
      description: BackupResult describes a backup.
      properties:
        dir: {type: string}
        note: {description: what it does not hold, type: string}
        sessions: {format: int64, type: integer}
      required: [dir, sessions]
      type: object
    CanResult:
      additionalProperties: false
      description: CanResult names the path that could be committed.
      properties:
        allowed: {type: boolean}
        path: {type: string}
      required: [path, allowed]
      type: object
    Change:
      additionalProperties: false
      description: Change is one changed path.
      properties:
        change:
          enum: [added, modified, deleted]
          type: string
        kind:
          description: what it becomes, or what it was if it is deleted
          enum: [file, dir, symlink, fifo, socket]
          type: string
        path: {type: string}
      required: [path, change, kind]
      type: object
    CheckResult:
      additionalProperties: false
      description: CheckResult lists the damage.
      properties:
        ok: {type: boolean}
        problems:
          items: {$ref: '#/components/schemas/Problem'}
          type: array
      required: [ok, problems]
      type: object
    CheckpointInfo:
      additionalProperties: false
      description: CheckpointInfo describes a checkpoint.
      properties:
        changed: {description: paths that differ from the checkpoint before, format: int64, type: integer}
        class: {description: 'host, automatic or sandbox: each is retained apart', type: string}
        existed: {description: 'the id was there already, and the call changed nothing', type: boolean}
        id: {type: string}
        message: {type: string}
        time: {format: date-time, type: string}
        warning: {description: why older checkpoints were not trimmed, type: string}
      required: [id, time, message, class, changed]
      type: object
    CheckpointList:
      additionalProperties: false
      description: CheckpointList is a history.
      properties:
        checkpoints:
          items: {$ref: '#/components/schemas/CheckpointInfo'}
          type: array
        damage:
          description: records that cannot be read
          items: {type: string}
          type: array
      required: [checkpoints, damage]
      type: object
    CheckpointRequest:
      additionalProperties: false
      description: CheckpointRequest describes a checkpoint to make.
      properties:
        automatic: {description: 'made by a tool, so that it cannot push out a person''s', type: boolean}
        id: {description: 'default: a new UUID', type: string}
        message: {type: string}
        root:
          description: where the directory is now; needed by calls that read or restore files
          type: string
        scope: {type: string}
      type: object
    CloseRequest:
      additionalProperties: false
      description: CloseRequest names the session to close.
      properties:
        discard:
          description: close it although work is staged, and withdraw its questions
          type: boolean
        name: {description: a name or id, type: string}
      required: [name]
      type: object
    CloseSandboxRequest:
      additionalProperties: false
      description: CloseSandboxRequest names a sandbox.
      properties:
        id: {type: string}
      required: [id]
      type: object
    CommitInfo:
      additionalProperties: false
      description: CommitInfo describes a commit.
      properties:
        author: {type: string}
        commit: {format: int64, type: integer}
        message: {type: string}
        paths:
          items: {type: string}
          type: array
        time: {format: date-time, type: string}
      required: [commit, author, time, message, paths]
      type: object
    CommitRequest:
      additionalProperties: false
      description: CommitRequest says what to land and how.
      properties:
        merge: {description: 'first merge conflicts, if every merge is clean', type: boolean}
        message: {type: string}
        noWait: {description: 'if approval is needed, park at once', type: boolean}
        paths:
          description: 'default: everything'
          items: {type: string}
          type: array
        requireApproval: {description: whatever the paths are, type: boolean}
        strict: {description: compare-and-swap under /user too, type: boolean}
      type: object
    CommitResult:
      additionalProperties: false
      description: CommitResult is the outcome of a commit.
      properties:
        approvalId: {type: string}
        changed:
          items: {type: string}
          type: array
        commit: {description: 0 if nothing landed, format: int64, type: integer}
        merged:
          description: conflicts that were merged first
          items: {type: string}
          type: array
        overwrote:
          description: where another session's newer revision lost
          items: {type: string}
          type: array
        paths:
          description: in conflict, or waiting for approval
          items: {type: string}
          type: array
        status:
          description: ok, conflict or parked
          enum: [ok, conflict, parked, allowed, denied, withdrawn]
          type: string
      required: [status, commit, changed, overwrote]
      type: object
    CopyStoreRequest:
      additionalProperties: false
      description: CopyStoreRequest names an empty database.
      properties:
        url: {type: string}
      required: [url]
      type: object
    CopyStoreResult:
      additionalProperties: false
      description: CopyStoreResult says how far the copy goes.
      properties:
        head: {format: int64, type: integer}
      required: [head]
      type: object
    Crashed:
      additionalProperties: false
      description: Crashed is the verdict on a question that a crash cut short. Times are in milliseconds since the epoch.
      properties:
        approvalId: {type: string}
        cause: {description: crashed_before_park, type: string}
        convergedAtMs: {format: int64, type: integer}
        decidedAtMs: {format: int64, type: integer}
        decision: {description: denied, type: string}
        expiresAtMs: {format: int64, type: integer}
        originalDecision: {description: 'approve, if it was decided', type: string}
        orphanState: {description: pending or decided, type: string}
        resumeSafe: {type: boolean}
        sessionId: {type: string}
        taskId: {type: string}
        toolName: {type: string}
        ts: {description: when it was asked, format: int64, type: integer}
      required: [approvalId, toolName, taskId, ts, expiresAtMs, decision, cause, orphanState, convergedAtMs, resumeSafe]
      type: object
    DaemonInfo:
      additionalProperties: false
      description: DaemonInfo describes a running daemon.
      properties:
        closedSessions: {format: int64, type: integer}
        contentBytes: {description: on this disk, format: int64, type: integer}
        freeBytes: {description: left on this disk, format: int64, type: integer}
        head: {description: the newest commit, format: int64, type: integer}
        home: {type: string}
        lastGc: {format: date-time, type: string}
        ledger: {$ref: '#/components/schemas/LedgerInfo'}
        log: {type: string}
        mounts:
          items: {$ref: '#/components/schemas/Mounted'}
          type: array
        pid: {format: int64, type: integer}
        problems:
          description: whatever needs a person's attention
          items: {type: string}
          type: array
        questions: {description: waiting or parked, format: int64, type: integer}
        sessions: {description: open, format: int64, type: integer}
        settings:
          items: {$ref: '#/components/schemas/Setting'}
          type: array
        started: {format: date-time, type: string}
        store: {description: embedded or postgres, type: string}
        version: {type: string}
      required: [pid, version, home, log, started, store, head, contentBytes, freeBytes, sessions, closedSessions, mounts, questions, ledger, settings, problems]
      type: object
    DiffSummary:
      additionalProperties: false
      description: DiffSummary counts what a patch holds.
      properties:
        added: {description: lines, format: int64, type: integer}
        files:
          items: {$ref: '#/components/schemas/FileDiff'}
          type: array
        removed: {description: lines, format: int64, type: integer}
      required: [files, added, removed]
      type: object
    DiscardRequest:
      additionalProperties: false
      description: DiscardRequest takes paths or all.
      properties:
        all: {type: boolean}
        paths:
          items: {type: string}
          type: array
      type: object
    DiscardResult:
      additionalProperties: false
      description: DiscardResult lists what was dropped.
      properties:
        changed:
          items: {type: string}
          type: array
        undo: {description: the checkpoint that brings it back, type: string}
      required: [changed, undo]
      type: object
    Error:
      additionalProperties: false
      description: Error is a failure as it travels and as the command line prints it.
      properties:
        code:
          enum: [failed, invalid, not-found, forbidden, denied, conflict, exists, busy, gone, too-large, corrupt, no-space, unavailable, adopt-failed, import-failed]
          type: string
        message: {description: 'names the cause, the path and what to do next', type: string}
        path: {description: 'the path to blame, or empty', type: string}
        paths:
          description: every path of a conflict
          items: {type: string}
          type: array
      required: [code, message, path]
      type: object
    Event:
      additionalProperties: false
      description: Event is one line of a watch. Resuming from its cursor misses no commit. Questions and outcomes are streamed as they happen, and are not replayed.
      properties:
        author: {type: string}
        by: {type: string}
        commit: {format: int64, type: integer}
        cursor: {type: string}
        message: {type: string}
        outcome:
          description: allowed, denied, parked or withdrawn
          enum: [ok, conflict, parked, allowed, denied, withdrawn]
          type: string
        paths:
          items: {type: string}
          type: array
        question: {$ref: '#/components/schemas/Question'}
        reason: {type: string}
        time: {format: date-time, type: string}
        type:
          enum: [commit, question, outcome]
          type: string
      required: [type, cursor]
      type: object
    ExpelRequest:
      additionalProperties: false
      description: ExpelRequest names a member.
      properties:
        org: {type: string}
        user: {type: string}
      required: [org, user]
      type: object
    ExpelResult:
      additionalProperties: false
      description: ExpelResult names this daemon's sessions that lost the org.
      properties:
        sessions:
          items: {type: string}
          type: array
      required: [sessions]
      type: object
    Failure:
      additionalProperties: false
      description: Failure is the body of every answer that is not a success.
      properties:
        error: {$ref: '#/components/schemas/Error'}
      required: [error]
      type: object
    FileDiff:
      additionalProperties: false
      description: FileDiff counts what a patch holds for one path.
      properties:
        added: {format: int64, type: integer}
        binary: {description: 'or text too large to compare, so that no lines are counted', type: boolean}
        change:
          enum: [added, modified, deleted]
          type: string
        kind:
          description: what it becomes, or what it was if it is deleted
          enum: [file, dir, symlink, fifo, socket]
          type: string
        newSize: {format: int64, type: integer}
        oldSize: {format: int64, type: integer}
        path: {type: string}
        removed: {format: int64, type: integer}
      required: [path, change, kind, added, removed, binary, oldSize, newSize]
      type: object
    FileInfo:
      additionalProperties: false
      description: FileInfo describes a path.
      properties:
        kind:
          enum: [file, dir, symlink, fifo, socket]
          type: string
        mode: {description: permission bits, format: int64, type: integer}
        mtime: {format: date-time, type: string}
        name: {type: string}
        size: {format: int64, type: integer}
        target: {description: of a symlink, type: string}
      required: [name, kind, mode, size, mtime]
      type: object
    ForgetRequest:
      additionalProperties: false
      description: ForgetRequest names a daemon.
      properties:
        id: {type: string}
      required: [id]
      type: object
    ForkRequest:
      additionalProperties: false
      description: ForkRequest describes the copy.
      properties:
        from: {description: rewind the copy to this checkpoint, type: string}
        mount: {type: string}
        name: {type: string}
      required: [name]
      type: object
    GCResult:
      additionalProperties: false
      description: GCResult counts what was removed.
      properties:
        bytes: {format: int64, type: integer}
        pieces: {description: of content, format: int64, type: integer}
        revisions: {format: int64, type: integer}
        sessions: {description: closed more than seven days ago, format: int64, type: integer}
      required: [sessions, revisions, pieces, bytes]
      type: object
    GrantInfo:
      additionalProperties: false
      description: GrantInfo is one grant.
      properties:
        level: {type: string}
        principal: {type: string}
      required: [principal, level]
      type: object
    GrantList:
      additionalProperties: false
      description: GrantList holds all the grants on an app.
      properties:
        grants:
          items: {$ref: '#/components/schemas/GrantInfo'}
          type: array
        path: {type: string}
      required: [path, grants]
      type: object
    GrantRequest:
      additionalProperties: false
      description: GrantRequest is one grant on an app, /orgs/ORG/apps/ID.
      properties:
        level: {description: 'viewer, editor or owner', type: string}
        path: {type: string}
        principal: {description: 'user:ID, team:ID or org:ID', type: string}
      required: [path, principal, level]
      type: object
    LateSettleRecord:
      additionalProperties: false
      description: LateSettleRecord is a late answer.
      properties:
        approver: {type: string}
        checkpointToken: {description: only the start of its hash is stored, type: string}
        decidedBy: {description: person or sla_timeout, type: string}
        outcome: {description: allowed or denied, type: string}
        sessionId: {type: string}
        toolCallId: {type: string}
      required: [sessionId, outcome, decidedBy]
      type: object
    LedgerInfo:
      additionalProperties: false
      description: LedgerInfo counts what the start found in the audit ledger, and the appends that failed since.
      properties:
        appendFailures: {format: int64, type: integer}
        corruptLines: {format: int64, type: integer}
        decided: {format: int64, type: integer}
        inconsistent: {format: int64, type: integer}
        pending: {format: int64, type: integer}
      required: [pending, decided, inconsistent, corruptLines, appendFailures]
      type: object
    LegRecord:
      additionalProperties: false
      description: LegRecord is a leg_closed line.
      properties:
        taskId: {type: string}
      required: [taskId]
      type: object
    Listing:
      additionalProperties: false
      description: Listing is what a directory holds.
      properties:
        entries:
          items: {$ref: '#/components/schemas/FileInfo'}
          type: array
      required: [entries]
      type: object
    LogResult:
      additionalProperties: false
      description: LogResult is a log.
      properties:
        commits:
          items: {$ref: '#/components/schemas/CommitInfo'}
          type: array
        path: {type: string}
        revisions:
          items: {$ref: '#/components/schemas/Revision'}
          type: array
      required: [revisions, commits]
      type: object
    MountRequest:
      additionalProperties: false
      description: MountRequest asks for a mount. With no name, it resumes the session last mounted there.
      properties:
        admin:
          description: orgs that the user administers; implies them
          items: {type: string}
          type: array
        approve:
          description: globs of workspace paths whose commit needs approval
          items: {type: string}
          type: array
        at: {description: 'show this commit, read-only, in a session of its own', format: int64, type: integer}
        dir: {description: created if need be, type: string}
        host: {description: 'a directory of the host, shown read-only at /host', type: string}
        name:
          description: a name, or the id of an open session; if empty, one is made up
          type: string
        orgs:
          items: {type: string}
          type: array
        salvage: {description: open a damaged session with what precedes the damage, type: boolean}
        teams:
          description: each is ORG/ID, and implies the org
          items: {type: string}
          type: array
        ttl: {description: close it after this long unmounted and idle, pattern: '^([0-9.]+(ns|us|µs|ms|s|m|h))+$|^[0-9]+d$', type: string}
        user: {type: string}
      required: [dir]
      type: object
    Mounted:
      additionalProperties: false
      description: Mounted is one mount.
      properties:
        dir: {type: string}
        session: {type: string}
      required: [dir, session]
      type: object
    None: {additionalProperties: false, description: None is the request or result of a call that has none., type: object}
    Notice:
      additionalProperties: false
      description: Notice is news from a call that is still running. One field is set.
      properties:
        progress: {$ref: '#/components/schemas/Progress'}
        waiting: {$ref: '#/components/schemas/Question'}
      type: object
    OpenRequest:
      additionalProperties: false
      description: OpenRequest names a session and says who it acts as.
      properties:
        admin:
          description: orgs that the user administers; implies them
          items: {type: string}
          type: array
        approve:
          description: globs of workspace paths whose commit needs approval
          items: {type: string}
          type: array
        host: {description: 'a directory of the host, shown read-only at /host', type: string}
        name:
          description: a name, or the id of an open session; if empty, one is made up
          type: string
        orgs:
          items: {type: string}
          type: array
        salvage: {description: open a damaged session with what precedes the damage, type: boolean}
        teams:
          description: each is ORG/ID, and implies the org
          items: {type: string}
          type: array
        ttl: {description: close it after this long unmounted and idle, pattern: '^([0-9.]+(ns|us|µs|ms|s|m|h))+$|^[0-9]+d$', type: string}
        user: {type: string}
      type: object
    PathRequest:
      additionalProperties: false
      description: PathRequest names one path.
      properties:
        path: {type: string}
      required: [path]
      type: object
    Peer:
      additionalProperties: false
      description: Peer is a daemon that has recorded what its sessions need.
      properties:
        floor: {description: the oldest commit that it holds, format: int64, type: integer}
        id: {type: string}
        name: {description: its machine and data directory, type: string}
        seen: {format: date-time, type: string}
        self: {type: boolean}
      required: [id, name, seen, floor, self]
      type: object
    PeerList:
      additionalProperties: false
      description: PeerList holds the daemons that share a store.
      properties:
        daemons:
          items: {$ref: '#/components/schemas/Peer'}
          type: array
      required: [daemons]
      type: object
    Problem:
      additionalProperties: false
      description: Problem is one damaged thing.
      properties:
        message: {type: string}
        path: {type: string}
        where: {description: '"store", "session NAME", "scope NAME" or "approvals"', type: string}
      required: [where, path, message]
      type: object
    Progress:
      additionalProperties: false
      description: Progress says how many bytes of a long call have been dealt with.
      properties:
        done: {format: int64, type: integer}
        total: {format: int64, type: integer}
      required: [done, total]
      type: object
    Question:
      additionalProperties: false
      description: Question is a question that can still be answered.
      properties:
        approvalId: {type: string}
        asked: {format: date-time, type: string}
        detail: {description: 'for a commit, its message', type: string}
        digest: {description: of the change set, type: string}
        expires: {description: 'when it is parked, if nobody has answered', format: date-time, type: string}
        parked: {type: boolean}
        paths:
          items: {type: string}
          type: array
        session: {description: its name, type: string}
        sessionId: {type: string}
        toolName: {type: string}
        user: {type: string}
      required: [approvalId, toolName, parked, session, sessionId, user, paths, detail, asked, expires]
      type: object
    ReapRequest:
      additionalProperties: false
      description: ReapRequest lists the checkpoints to keep.
      properties:
        keep:
          items: {type: string}
          type: array
        root:
          description: where the directory is now; needed by calls that read or restore files
          type: string
        scope: {type: string}
      type: object
    ReapResult:
      additionalProperties: false
      description: ReapResult counts the checkpoints that were removed.
      properties:
        removed: {format: int64, type: integer}
      required: [removed]
      type: object
    Recorded:
      additionalProperties: false
      description: Recorded says whether a line was added to the ledger.
      properties:
        written: {type: boolean}
      required: [written]
      type: object
    RefreshResult:
      additionalProperties: false
      description: RefreshResult lists what came in.
      properties:
        base: {format: int64, type: integer}
        changes:
          items: {$ref: '#/components/schemas/Change'}
          type: array
      required: [base, changes]
      type: object
    RemoveRequest:
      additionalProperties: false
      description: RemoveRequest names what to remove.
      properties:
        path: {type: string}
        recursive: {type: boolean}
      required: [path]
      type: object
    ReopenRequest:
      additionalProperties: false
      description: ReopenRequest names a closed session.
      properties:
        id: {type: string}
        name: {description: 'a new name, for when the old one has been taken', type: string}
      required: [id]
      type: object
    ResolveRequest:
      additionalProperties: false
      description: ResolveRequest says which conflicts to settle, and how.
      properties:
        how:
          enum: [mine, theirs, merge]
          type: string
        paths:
          description: 'default: all'
          items: {type: string}
          type: array
        strict: {description: count races under /user as conflicts too, type: boolean}
      required: [how]
      type: object
    ResolveResult:
      additionalProperties: false
      description: ResolveResult says which conflicts remain.
      properties:
        settled:
          items: {type: string}
          type: array
        undo: {description: the checkpoint that brings the conflicts back, type: string}
        unsettled:
          description: holding conflict markers, or not mergeable
          items: {type: string}
          type: array
      required: [settled, unsettled, undo]
      type: object
    RestorableResult:
      additionalProperties: false
      description: RestorableResult is a yes, or a no with its reason.
      properties:
        restorable: {type: boolean}
        why: {$ref: '#/components/schemas/Error'}
      required: [restorable]
      type: object
    RevertRequest:
      additionalProperties: false
      description: RevertRequest names a commit.
      properties:
        commit: {format: int64, type: integer}
      required: [commit]
      type: object
    RevertResult:
      additionalProperties: false
      description: RevertResult lists what was staged.
      properties:
        changed:
          items: {type: string}
          type: array
      required: [changed]
      type: object
    ReviewResult:
      additionalProperties: false
      description: ReviewResult is a question with what approving it would land.
      properties:
        added: {description: lines, format: int64, type: integer}
        approvalId: {type: string}
        asked: {format: date-time, type: string}
        detail: {description: 'for a commit, its message', type: string}
        digest: {description: of the change set, type: string}
        expires: {description: 'when it is parked, if nobody has answered', format: date-time, type: string}
        files:
          items: {$ref: '#/components/schemas/FileDiff'}
          type: array
        parked: {type: boolean}
        paths:
          items: {type: string}
          type: array
        removed: {description: lines, format: int64, type: integer}
        session: {description: its name, type: string}
        sessionId: {type: string}
        toolName: {type: string}
        user: {type: string}
      required: [approvalId, toolName, parked, session, sessionId, user, paths, detail, asked, expires, files, added, removed]
      type: object
    Revision:
      additionalProperties: false
      description: Revision is one revision of a path.
      properties:
        author: {type: string}
        commit: {format: int64, type: integer}
        deleted: {type: boolean}
        kind:
          enum: [file, dir, symlink, fifo, socket]
          type: string
        message: {type: string}
        revision: {format: int64, type: integer}
        size: {format: int64, type: integer}
        time: {format: date-time, type: string}
      required: [revision, commit, author, time, message, deleted, size]
      type: object
    RevokeRequest:
      additionalProperties: false
      description: RevokeRequest names a grant.
      properties:
        path: {type: string}
        principal: {type: string}
      required: [path, principal]
      type: object
    RewindRequest:
      additionalProperties: false
      description: RewindRequest says where to go back to.
      properties:
        dryRun: {type: boolean}
        id: {type: string}
        paths:
          description: 'default: all'
          items: {type: string}
          type: array
        root:
          description: where the directory is now; needed by calls that read or restore files
          type: string
        scope: {type: string}
      required: [id]
      type: object
    RewindResult:
      additionalProperties: false
      description: RewindResult says what a rewind did, or would do.
      properties:
        changed:
          description: restored or deleted
          items: {type: string}
          type: array
        complete: {description: nothing failed or was skipped, type: boolean}
        contested:
          description: someone else's revision came in since the checkpoint
          items: {type: string}
          type: array
        deleted:
          items: {type: string}
          type: array
        failed:
          items: {$ref: '#/components/schemas/Error'}
          type: array
        restored:
          items: {type: string}
          type: array
        skipped:
          items: {type: string}
          type: array
        stat: {$ref: '#/components/schemas/DiffSummary'}
        undo: {description: the checkpoint that undoes it; empty for a dry run, type: string}
        warning: {description: why older checkpoints were not trimmed, type: string}
      required: [changed, contested, undo, restored, deleted, skipped, failed, complete]
      type: object
    Sandbox:
      additionalProperties: false
      description: Sandbox is what a confined command needs.
      properties:
        checkpoint: {description: 'made just now, before anything has run', type: string}
        hide:
          description: the data directory and every mount point
          items: {type: string}
          type: array
        id: {type: string}
        session: {$ref: '#/components/schemas/Session'}
        socket: {type: string}
      required: [id, session, socket, checkpoint, hide]
      type: object
    SandboxRequest:
      additionalProperties: false
      description: SandboxRequest asks for a session to run a command in. If it has no name, the session is closed at the end unless work is left staged.
      properties:
        admin:
          description: orgs that the user administers; implies them
          items: {type: string}
          type: array
        allowCommit: {description: commits need approval only where globs or policy say so, type: boolean}
        approve:
          description: globs of workspace paths whose commit needs approval
          items: {type: string}
          type: array
        host: {description: 'a directory of the host, shown read-only at /host', type: string}
        name:
          description: a name, or the id of an open session; if empty, one is made up
          type: string
        noMount: {description: only the socket is wanted, type: boolean}
        orgs:
          items: {type: string}
          type: array
        salvage: {description: open a damaged session with what precedes the damage, type: boolean}
        teams:
          description: each is ORG/ID, and implies the org
          items: {type: string}
          type: array
        ttl: {description: close it after this long unmounted and idle, pattern: '^([0-9.]+(ns|us|µs|ms|s|m|h))+$|^[0-9]+d$', type: string}
        user: {type: string}
      type: object
    Session:
      additionalProperties: false
      description: Session describes a session.
      properties:
        admin:
          description: orgs that the user administers; implies them
          items: {type: string}
          type: array
        approve:
          description: globs of workspace paths whose commit needs approval
          items: {type: string}
          type: array
        base: {format: int64, type: integer}
        bytes: {description: held by those changes and by scratch, format: int64, type: integer}
        closed: {format: date-time, type: string}
        created: {format: date-time, type: string}
        damage: {description: why it cannot be loaded or mounted, type: string}
        host: {description: 'a directory of the host, shown read-only at /host', type: string}
        id: {type: string}
        idle: {pattern: '^([0-9.]+(ns|us|µs|ms|s|m|h))+$|^[0-9]+d$', type: string}
        mount: {description: empty unless it is mounted, type: string}
        name: {type: string}
        orgs:
          items: {type: string}
          type: array
        readOnly: {description: 'it shows an old commit, and ends with its mount', type: boolean}
        resumed: {description: the call found the session and did not make it, type: boolean}
        salvaged:
          description: copies that the call kept of damaged files
          items: {type: string}
          type: array
        staged: {description: paths with staged changes, format: int64, type: integer}
        teams:
          description: each is ORG/ID, and implies the org
          items: {type: string}
          type: array
        ttl: {pattern: '^([0-9.]+(ns|us|µs|ms|s|m|h))+$|^[0-9]+d$', type: string}
        user: {type: string}
      required: [id, name, mount, base, readOnly, staged, bytes, created, idle]
      type: object
    SessionList:
      additionalProperties: false
      description: SessionList holds sessions, oldest first.
      properties:
        sessions:
          items: {$ref: '#/components/schemas/Session'}
          type: array
      required: [sessions]
      type: object
    Setting:
      additionalProperties: false
      description: Setting is one setting in force. A store's URL is never shown.
      properties:
        name: {type: string}
        value: {type: string}
      required: [name, value]
      type: object
    SettleRecord:
      additionalProperties: false
      description: SettleRecord is a settle line.
      properties:
        approvalId: {type: string}
        outcome: {description: 'allowed, denied or expired', type: string}
        parkRouted: {type: boolean}
        settledBy: {type: string}
      required: [approvalId, outcome]
      type: object
    StatusResult:
      additionalProperties: false
      description: StatusResult is the state of a session.
      properties:
        base: {format: int64, type: integer}
        behind: {description: commits that a refresh would bring in, format: int64, type: integer}
        changes:
          items: {$ref: '#/components/schemas/Change'}
          type: array
        conflicts:
          items: {type: string}
          type: array
        ignored:
          description: 'will not land: matched by a .vendofsignore'
          items: {type: string}
          type: array
        offline: {description: 'the store is unreachable: behind and conflicts are unknown', type: boolean}
        session: {description: its name, type: string}
        sessionId: {type: string}
        special:
          description: 'will not land: FIFOs and sockets'
          items: {type: string}
          type: array
        waiting:
          description: ids of its commits that wait for approval
          items: {type: string}
          type: array
      required: [session, sessionId, base, changes, conflicts, behind, ignored, special, waiting]
      type: object
    StopRequest:
      additionalProperties: false
      description: StopRequest says how to stop.
      properties:
        force: {description: detach busy mounts too, type: boolean}
      type: object
    StopResult:
      additionalProperties: false
      description: StopResult names the daemon that stopped.
      properties:
        pid: {format: int64, type: integer}
      required: [pid]
      type: object
    TrackRequest:
      additionalProperties: false
      description: TrackRequest names files of a plain directory. A relative path starts at the working directory if that is inside the root, and otherwise at the root.
      properties:
        paths:
          items: {type: string}
          type: array
        root:
          description: where the directory is now; needed by calls that read or restore files
          type: string
        scope: {type: string}
      required: [paths]
      type: object
    TrackResult:
      additionalProperties: false
      description: TrackResult names the files as the history does.
      properties:
        paths:
          items: {type: string}
          type: array
      required: [paths]
      type: object
    TransferRequest:
      additionalProperties: false
      description: TransferRequest names both ends of a copy or a move.
      properties:
        from: {type: string}
        to: {type: string}
      required: [from, to]
      type: object
    UnmountRequest:
      additionalProperties: false
      description: UnmountRequest names a mount point.
      properties:
        dir: {type: string}
        force: {description: detach it even if programs are using it, type: boolean}
      required: [dir]
      type: object
    VerifyResult:
      additionalProperties: false
      description: VerifyResult is the verdict on the hash chain. Lines count from 1.
      properties:
        head: {description: the hash of the last intact line, type: string}
        line: {description: 'the first that was altered, removed or inserted', format: int64, type: integer}
        lines: {format: int64, type: integer}
        ok: {type: boolean}
        problem: {description: why it is not ok, type: string}
        torn:
          description: lines that a crash or a full disk cut short, which is no tampering
          items: {format: int64, type: integer}
          type: array
      required: [ok, lines, head, torn]
      type: object
