package apierr

import "google.golang.org/grpc/codes"

// ManagedByAnother is the reason for which a declaration may not change another manager's resource.
var ManagedByAnother = Reason{codes.FailedPrecondition, "MANAGED_BY_ANOTHER"}
