# What the .proto files do not say. It is merged into the file that is made from them.
info:
  description: >-
    Manages the tenants, sites and domains of a Shingle deployment. The guide docs/guides/api.md has the rules
    that all calls share. An int64 is a string, and a response has the fields that are at their defaults.
security:
  - token: []
paths:
  /v1/tenants/{tenant}/webhooks:
    post:
      callbacks:
        message:
          '{$request.body#/url}':
            post:
              description: One message, signed by the Standard Webhooks specification. It may come more than once.
              security: []
              parameters:
                - {name: webhook-id, in: header, required: true, schema: {type: string}, description: The same in every attempt at one message.}
                - {name: webhook-timestamp, in: header, required: true, schema: {type: integer}, description: The time of this attempt in Unix seconds.}
                - {name: webhook-signature, in: header, required: true, schema: {type: string}, description: One signature for each secret in use.}
              requestBody:
                required: true
                content:
                  application/json:
                    schema: {$ref: '#/components/schemas/WebhookMessage'}
              responses:
                2XX: {description: The message is delivered.}
                "410": {description: The webhook is disabled.}
                default: {description: The message is sent again later.}
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: A token's secret, as `shingle token create` prints it.
  responses:
    Error:
      description: The call failed. The reason in its ErrorInfo says why.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Status'}
    Unauthenticated:
      description: The token is missing, invalid or expired.
      headers:
        WWW-Authenticate:
          required: true
          schema: {type: string}
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Status'}
    Exhausted:
      description: A quota or another limit is reached.
      headers:
        Retry-After:
          description: The seconds after which to try again, for a quota or a rate limit.
          schema: {type: integer}
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Status'}
  schemas:
    Status:
      type: object
      description: An error, as a google.rpc.Status.
      required: [code, message, details]
      properties:
        code: {type: integer, format: int32, description: 'The google.rpc.Code, such as 5 for NOT_FOUND.'}
        message: {type: string, description: 'The cause, in words for a person. It may change between releases.'}
        details:
          type: array
          description: The first is an ErrorInfo.
          items: {$ref: '#/components/schemas/ErrorDetail'}
    ErrorDetail:
      oneOf:
        - $ref: '#/components/schemas/ErrorInfo'
        - $ref: '#/components/schemas/BadRequest'
        - $ref: '#/components/schemas/QuotaFailure'
        - $ref: '#/components/schemas/RetryInfo'
        - $ref: '#/components/schemas/ChangeStatusDetail'
      discriminator:
        propertyName: '@type'
        mapping:
          type.googleapis.com/google.rpc.ErrorInfo: '#/components/schemas/ErrorInfo'
          type.googleapis.com/google.rpc.BadRequest: '#/components/schemas/BadRequest'
          type.googleapis.com/google.rpc.QuotaFailure: '#/components/schemas/QuotaFailure'
          type.googleapis.com/google.rpc.RetryInfo: '#/components/schemas/RetryInfo'
          type.googleapis.com/shingle.v1.ChangeStatus: '#/components/schemas/ChangeStatusDetail'
    Reason:
      type: string
      description: Why a call failed. A reason stays the same between releases, and more may be added.
    ErrorInfo:
      type: object
      description: What a program tells errors apart by.
      required: ['@type', reason, domain]
      properties:
        '@type': {type: string, enum: [type.googleapis.com/google.rpc.ErrorInfo]}
        reason:
          anyOf: [{$ref: '#/components/schemas/Reason'}, {type: string}]
        domain: {type: string, description: Always "shingle".}
        metadata:
          type: object
          description: Its "field" names the part of a valid request that could not be carried out.
          additionalProperties: {type: string}
    BadRequest:
      type: object
      description: The fields at fault, for INVALID_FIELD and MALFORMED_REQUEST.
      required: ['@type', field_violations]
      properties:
        '@type': {type: string, enum: [type.googleapis.com/google.rpc.BadRequest]}
        field_violations:
          type: array
          items: {$ref: '#/components/schemas/FieldViolation'}
    FieldViolation:
      type: object
      required: [field, description]
      properties:
        field: {type: string, description: 'Its full path, such as site.config.routes[0].origin.'}
        description: {type: string}
    QuotaFailure:
      type: object
      description: The limit that is reached, for QUOTA_EXCEEDED and RATE_LIMITED.
      required: ['@type', violations]
      properties:
        '@type': {type: string, enum: [type.googleapis.com/google.rpc.QuotaFailure]}
        violations:
          type: array
          items: {$ref: '#/components/schemas/QuotaViolation'}
    QuotaViolation:
      type: object
      required: [subject, description, quota_id, quota_value]
      properties:
        subject: {type: string, description: 'Whose limit it is, such as tenants/acme.'}
        description: {type: string}
        quota_id: {type: string, description: 'The limit, such as domains.'}
        quota_value: {type: string, description: The limit's value.}
    RetryInfo:
      type: object
      description: When to try again.
      required: ['@type', retry_delay]
      properties:
        '@type': {type: string, enum: [type.googleapis.com/google.rpc.RetryInfo]}
        retry_delay: {type: string, description: Such as "1.5s".}
    ChangeStatusDetail:
      description: How far a write has come, for CHANGE_LAGGING and CHANGE_REJECTED.
      allOf:
        - $ref: '#/components/schemas/ChangeStatus'
        - type: object
          required: ['@type']
          properties:
            '@type': {type: string, enum: [type.googleapis.com/shingle.v1.ChangeStatus]}
