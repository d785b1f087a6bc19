version: v2
modules:
  - path: api
    lint:
      use:
        - STANDARD
      # Google's AIPs differ: methods return the resource, and nested enums have no prefix.
      except:
        - ENUM_VALUE_PREFIX
        - RPC_REQUEST_RESPONSE_UNIQUE
        - RPC_RESPONSE_STANDARD_NAME
  - path: internal
    lint:
      use:
        - BASIC
      except:
        - PACKAGE_DIRECTORY_MATCH
  # Written by protodeps.
  - path: bin/proto
    lint:
      ignore:
        - bin/proto
