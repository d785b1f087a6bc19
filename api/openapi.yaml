# Generated from api/shingle/v1/*.proto and .tools/openapi: make generate
openapi: 3.0.3
info:
  title: Shingle admin API
  version: v1
  description: >-
    Manages the tenants, sites and domains of a Shingle deployment. The guide docs/guides/api.md has the rules that all calls share. An int64 is a string, and a response has the fields that are at their defaults.
paths:
  /v1/changes:status:
    get:
      tags:
        - ChangeService
      description: Returns how far a write has come. It takes up to 2 seconds to find out.
      operationId: ChangeService_GetChangeStatus
      parameters:
        - name: change_token
          in: query
          description: The change_token of a tenant, site or domain.
          schema:
            type: string
          required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ChangeStatus'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/changes:wait:
    post:
      tags:
        - ChangeService
      description: |-
        Returns once every Envoy has applied a write, or does not hold the names that it
        touches and would get it on asking. That includes routers and Envoys that have
        gone without a goodbye, until they are dismissed or forgotten. It fails with
        DEADLINE_EXCEEDED if that takes too long, and with FAILED_PRECONDITION if an
        Envoy rejects the result. The write stands either way, and the error has a
        ChangeStatus among its details.
      operationId: ChangeService_WaitForChange
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/WaitForChangeRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/WaitForChangeResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/cluster:
    get:
      tags:
        - ClusterService
      description: Returns the shards, routers and Envoys.
      operationId: ClusterService_GetCluster
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Cluster'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/cluster:check:
    get:
      tags:
        - ClusterService
      description: |-
        Checks the deployment, and says what to do about anything that is wrong. It
        writes nothing, and costs the same however many domains there are.
      operationId: ClusterService_CheckCluster
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Checkup'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/cluster:dismiss:
    post:
      tags:
        - ClusterService
      description: |-
        Stops waiting for a missing router or Envoy, and for the missing Envoys that
        were last seen at that router. Make sure first that no visitor reaches them. It
        fails with NOT_FOUND if none that is missing has the id.
      operationId: ClusterService_DismissMissing
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/DismissMissingRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DismissMissingResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/cluster:locate:
    get:
      tags:
        - ClusterService
      description: Returns the shards that hold a hostname, whether or not it is served.
      operationId: ClusterService_LocateHostname
      parameters:
        - name: hostname
          in: query
          description: A hostname, or "*.parent".
          schema:
            type: string
          required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LocateHostnameResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/declarations:apply:
    post:
      tags:
        - ApplyService
      description: |-
        Makes resources match their declarations, on the terms of ImportEntries. One that
        would change another manager's resource fails with MANAGED_BY_ANOTHER.
      operationId: ApplyService_ApplyDeclarations
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ApplyDeclarationsRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ApplyDeclarationsResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/deployment/policy:
    get:
      tags:
        - RulesService
      description: |-
        Returns the policies of the deployment, a tenant, a site or a domain. The
        deployment's are not for tenant tokens.
      operationId: RulesService_GetPoliciesOfDeployment
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Policies'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    put:
      tags:
        - RulesService
      description: |-
        Replaces the tenant's own policy if a tenant's token calls, and otherwise the
        platform's. An empty policy removes it. Only the operator sets the deployment's.
      operationId: RulesService_SetPolicyOfDeployment
      parameters:
        - name: as_tenant
          in: query
          description: Replace the tenant's own policy, whoever calls.
          schema:
            type: boolean
        - name: etag
          in: query
          description: If set, write only if the resource's etag still matches.
          schema:
            type: string
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Policy'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Policies'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/entries:import:
    post:
      tags:
        - TransferService
      description: |-
        Creates or updates what each entry names, in order, under the rules of the
        single calls. An entry is written whole or not at all, and one that fails
        does not stop the others. It deletes nothing.

        The call itself fails only if no entry could go on, as when the store is
        full or a rate limit is reached. Earlier entries may then have been written.
        It is safe to repeat: an entry that changes nothing writes nothing.
      operationId: TransferService_ImportEntries
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ImportEntriesRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ImportEntriesResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/issuing:
    get:
      tags:
        - IssuingService
      description: Returns how issuing stands.
      operationId: IssuingService_GetIssuing
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Issuing'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/issuing:cancelReissue:
    post:
      tags:
        - IssuingService
      description: Leaves the certificates that a reissue has not reached to their usual renewal.
      operationId: IssuingService_CancelReissue
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/CancelReissueRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Issuing'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/issuing:importAccount:
    post:
      tags:
        - IssuingService
      description: |-
        Stores an account that exists at a CA, and makes it the one that places
        orders there. A shard that uses the CA then confirms it.
      operationId: IssuingService_ImportAcmeAccount
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ImportAcmeAccountRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Issuing'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/issuing:pause:
    post:
      tags:
        - IssuingService
      description: Stops new orders, renewals too. Those under way are finished.
      operationId: IssuingService_PauseIssuing
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/PauseIssuingRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Issuing'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/issuing:resume:
    post:
      tags:
        - IssuingService
      description: Ends a pause.
      operationId: IssuingService_ResumeIssuing
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ResumeIssuingRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Issuing'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/issuing:revokeCertificates:
    post:
      tags:
        - IssuingService
      description: |-
        Has the CA that issued it revoke a domain's certificate, or those of a
        tenant's domains, deleted ones too. Each is served until it has been
        replaced, which is at once and with a new key. A tenant may take several
        calls. Look at each outcome: the call succeeds though a CA refuses.
      operationId: IssuingService_RevokeCertificates
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RevokeCertificatesRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RevokeCertificatesResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/issuing:startReissue:
    post:
      tags:
        - IssuingService
      description: |-
        Replaces every managed certificate that there is now, at a steady pace and
        within the CA's limits. It takes the place of any earlier reissue.
      operationId: IssuingService_StartReissue
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/StartReissueRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Issuing'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/managedResources:
    get:
      tags:
        - ApplyService
      description: Lists a manager's resources, in order of name.
      operationId: ApplyService_ListManagedResources
      parameters:
        - name: manager
          in: query
          schema:
            type: string
          required: true
        - name: page_size
          in: query
          description: 'The most to return: 100 if unset, and never more than 1,000.'
          schema:
            type: integer
            format: int32
        - name: page_token
          in: query
          description: The next_page_token of the previous page.
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListManagedResourcesResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants:
    get:
      tags:
        - TenantService
      description: Lists the tenants that the caller may see, in the order of their ids.
      operationId: TenantService_ListTenants
      parameters:
        - name: page_size
          in: query
          description: 'The most to return: 100 if unset, and never more than 1,000.'
          schema:
            type: integer
            format: int32
        - name: page_token
          in: query
          description: |-
            The next_page_token of the previous page. The other fields, except
            page_size, must stay the same.
          schema:
            type: string
        - name: filter
          in: query
          description: |-
            An AIP-160 filter on name, display_name, metadata.KEY, suspended,
            suspended_status, quota, domain_count, site_count, route_count,
            origin_count, create_time and update_time.
          schema:
            type: string
        - name: query
          in: query
          description: |-
            Any part of the tenant's id or display_name.
            Case is ignored. Write "text*" for the start, and "*text" for the end.
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListTenantsResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    post:
      tags:
        - TenantService
      description: Creates a tenant. Not for tenant tokens.
      operationId: TenantService_CreateTenant
      parameters:
        - name: tenant_id
          in: query
          description: |-
            The last part of the name: up to 63 lower-case letters, digits and inner
            hyphens.
          schema:
            type: string
          required: true
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
        - name: request_id
          in: query
          description: |-
            Makes the create safe to repeat: the same request with the same id returns
            what the first one created. Up to 128 bytes; a UUID is a good choice.
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Tenant'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Tenant'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}:
    get:
      tags:
        - TenantService
      description: Returns a tenant.
      operationId: TenantService_GetTenant
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Tenant'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    delete:
      tags:
        - TenantService
      description: |-
        Deletes a tenant that has no sites, no domains and no deleted domain with an
        uploaded certificate, or by force one with them. It revokes its tokens, purges
        its deleted domains, and returns it as it was. Not for tenant tokens.
      operationId: TenantService_DeleteTenant
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: etag
          in: query
          description: If set, delete only if the etag still matches.
          schema:
            type: string
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
        - name: allow_missing
          in: query
          description: Succeed if there is no such tenant. The result then has only a change_token.
          schema:
            type: boolean
        - name: force
          in: query
          description: |-
            First delete the tenant's domains and sites, for good. If they are too many for
            one call, it fails with ABORTED and the reason DELETE_UNFINISHED, and a repeat
            goes on from there. It never touches another tenant's domains.
          schema:
            type: boolean
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Tenant'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    patch:
      tags:
        - TenantService
      description: Changes a tenant.
      operationId: TenantService_UpdateTenant
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: update_mask
          in: query
          description: The fields to change. If unset, those that are populated; "*" for all.
          schema:
            type: string
            format: field-mask
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
        - name: allow_missing
          in: query
          description: Create the tenant, from all of its fields, if it does not exist.
          schema:
            type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Tenant'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Tenant'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/domains:
    get:
      tags:
        - DomainService
      description: Lists domains, in the order of their hostnames, and then of their tenants.
      operationId: DomainService_ListDomains
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: page_size
          in: query
          description: 'The most to return: 100 if unset, and never more than 1,000.'
          schema:
            type: integer
            format: int32
        - name: page_token
          in: query
          description: |-
            The next_page_token of the previous page. The other fields, except
            page_size, must stay the same.
          schema:
            type: string
        - name: filter
          in: query
          description: |-
            An AIP-160 filter on hostname, site, redirect.hostname, redirect.status,
            state, proof, vouched, shared, certificate_only, metadata.KEY,
            certificate.source, certificate.expire_time, problems, problems.code,
            problems.actor, rejection, rejection.reject_time, create_time, update_time,
            delete_time and purge_time.
          schema:
            type: string
        - name: query
          in: query
          description: |-
            Any part of the hostname, in Unicode or Punycode, or a URL that has it.
            Case is ignored. Write "text*" for the start, and "*text" for the end.
          schema:
            type: string
        - name: show_deleted
          in: query
          description: List the deleted domains too. They come before all others.
          schema:
            type: boolean
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListDomainsResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    post:
      tags:
        - DomainService
      description: |-
        Claims a hostname for a tenant. Any number of tenants may have pending
        claims on one hostname, but vouching for one that another tenant serves
        fails with ALREADY_EXISTS.
      operationId: DomainService_CreateDomain
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: domain_id
          in: query
          description: The hostname, or "*.parent".
          schema:
            type: string
          required: true
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
        - name: request_id
          in: query
          description: |-
            Makes the create safe to repeat: the same request with the same id returns
            what the first one created. Up to 128 bytes; a UUID is a good choice.
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Domain'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Domain'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/domains/{domain}:
    get:
      tags:
        - DomainService
      description: Returns a domain.
      operationId: DomainService_GetDomain
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: domain
          in: path
          description: The domain id.
          required: true
          schema:
            type: string
        - name: show_deleted
          in: query
          description: If there is no such domain, return the deleted one. Its tenant must be named.
          schema:
            type: boolean
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Domain'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    delete:
      tags:
        - DomainService
      description: |-
        Stops serving a domain, and returns it as it was. Unless it is purged, it can
        be restored until its purge_time. Meanwhile it holds no quota and blocks no
        claim. It fails with RESOURCE_EXHAUSTED if keeping it would erase an uploaded key.
      operationId: DomainService_DeleteDomain
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: domain
          in: path
          description: The domain id.
          required: true
          schema:
            type: string
        - name: etag
          in: query
          description: If set, delete only if the etag still matches.
          schema:
            type: string
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
        - name: allow_missing
          in: query
          description: Succeed if there is no such domain. The result then has only a change_token.
          schema:
            type: boolean
        - name: purge
          in: query
          description: |-
            Keep nothing to restore. This also works on a domain that is deleted already,
            if its tenant is named. A tenant's token cannot purge what the platform deleted.
          schema:
            type: boolean
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Domain'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    patch:
      tags:
        - DomainService
      description: Changes a domain.
      operationId: DomainService_UpdateDomain
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: domain
          in: path
          description: The domain id.
          required: true
          schema:
            type: string
        - name: update_mask
          in: query
          description: The fields to change. If unset, those that are populated; "*" for all.
          schema:
            type: string
            format: field-mask
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
        - name: allow_missing
          in: query
          description: Create the domain, from all of its fields, if it does not exist.
          schema:
            type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Domain'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Domain'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/domains/{domain}/policy:
    get:
      tags:
        - RulesService
      description: |-
        Returns the policies of the deployment, a tenant, a site or a domain. The
        deployment's are not for tenant tokens.
      operationId: RulesService_GetPoliciesOfDomain
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: domain
          in: path
          description: The domain id.
          required: true
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Policies'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    put:
      tags:
        - RulesService
      description: |-
        Replaces the tenant's own policy if a tenant's token calls, and otherwise the
        platform's. An empty policy removes it. Only the operator sets the deployment's.
      operationId: RulesService_SetPolicyOfDomain
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: domain
          in: path
          description: The domain id.
          required: true
          schema:
            type: string
        - name: as_tenant
          in: query
          description: Replace the tenant's own policy, whoever calls.
          schema:
            type: boolean
        - name: etag
          in: query
          description: If set, write only if the resource's etag still matches.
          schema:
            type: string
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Policy'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Policies'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/domains/{domain}/redirects:
    get:
      tags:
        - RulesService
      description: Returns the redirect list of a site or a domain.
      operationId: RulesService_GetRedirectsOfDomain
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: domain
          in: path
          description: The domain id.
          required: true
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Redirects'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    put:
      tags:
        - RulesService
      description: Replaces the redirect list of a site or a domain. An empty list removes it.
      operationId: RulesService_SetRedirectsOfDomain
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: domain
          in: path
          description: The domain id.
          required: true
          schema:
            type: string
        - name: etag
          in: query
          description: If set, write only if the resource's etag still matches.
          schema:
            type: string
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RedirectList'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Redirects'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/domains/{domain}:check:
    post:
      tags:
        - DomainService
      description: |-
        Asks DNS about a domain now, verifies it if there is proof, and returns it
        with its problems. It is limited to 10 a minute for a domain, and 60 for a
        tenant's tokens.
      operationId: DomainService_CheckDomain
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: domain
          in: path
          description: The domain id.
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/CheckDomainRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Domain'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/domains/{domain}:createSetupLink:
    post:
      tags:
        - SetupService
      description: |-
        Returns a link to a domain's set-up page. Whoever has the link sees that domain's
        records and problems, until the link expires or the domain is deleted or leaves its
        tenant. Nothing is stored, so ask for a new link whenever one is needed. It fails
        with FAILED_PRECONDITION if the deployment has no set-up page, or does not check DNS.
      operationId: SetupService_CreateSetupLink
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: domain
          in: path
          description: The domain id.
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/CreateSetupLinkRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SetupLink'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/domains/{domain}:move:
    post:
      tags:
        - DomainService
      description: |-
        Gives a domain to another site or tenant, with its certificate. It fails with
        FAILED_PRECONDITION if requests would then fail. Only the operator and the
        platform move one between tenants. If it is verified, it stays so.
      operationId: DomainService_MoveDomain
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: domain
          in: path
          description: The domain id.
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/MoveDomainRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Domain'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/domains/{domain}:reinstate:
    post:
      tags:
        - DomainService
      description: |-
        Undoes a takeover. In one write it vouches for a claim that has lost its
        hostname, and makes the domain that now serves the hostname pending. Each keeps
        its certificate. It fails with FAILED_PRECONDITION if the claim has never been
        verified. Not for tenant tokens.
      operationId: DomainService_ReinstateDomain
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: domain
          in: path
          description: The domain id.
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ReinstateDomainRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Domain'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/domains/{domain}:undelete:
    post:
      tags:
        - DomainService
      description: |-
        Restores a deleted domain with its certificate. It replaces any later claim of
        the tenant's that has none. It fails with ALREADY_EXISTS if that claim has one, or
        if it would be verified and another tenant serves the hostname. A tenant's token
        restores only what such a token deleted. The name is then proved afresh, and has
        the metadata that the platform last gave a domain of that name and tenant.
      operationId: DomainService_UndeleteDomain
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: domain
          in: path
          description: The domain id.
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/UndeleteDomainRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Domain'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/domains/{domain}:unverify:
    post:
      tags:
        - DomainService
      description: |-
        Withdraws a domain's proof, of whatever kind. The domain keeps its certificate,
        and is pending until something verifies it again. A record that is still in DNS
        does so at the next check, and the tenant's own wildcard at once. Not for tenant
        tokens.
      operationId: DomainService_UnverifyDomain
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: domain
          in: path
          description: The domain id.
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/UnverifyDomainRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Domain'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/domains:batchCreate:
    post:
      tags:
        - DomainService
      description: 'Creates several domains of one tenant: all of them, or none.'
      operationId: DomainService_BatchCreateDomains
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/BatchCreateDomainsRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/BatchCreateDomainsResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/entries:export:
    get:
      tags:
        - TransferService
      description: |-
        Returns what ImportEntries takes: the deployment's policy, all tenants,
        then sites, then domains. A redirect list follows its site or domain.
        It is no snapshot, but whatever exists throughout is returned once.
      operationId: TransferService_ExportEntries
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: page_size
          in: query
          description: 'The most to return: 100 if unset, and never more than 1,000 or about 3 MiB.'
          schema:
            type: integer
            format: int32
        - name: page_token
          in: query
          description: |-
            The next_page_token of the previous page. The other fields, except
            page_size, must stay the same.
          schema:
            type: string
        - name: include_private_keys
          in: query
          description: |-
            Give each domain its certificate and private key, as a certificate_upload,
            unless the local CA issued it, and give sites and policies their secrets. Only
            for the operator. Each page with a key or a secret leaves an event.
          schema:
            type: boolean
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ExportEntriesResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/events:
    get:
      tags:
        - EventService
      description: Lists events, oldest first unless asked otherwise.
      operationId: EventService_ListEvents
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: page_size
          in: query
          description: 'The most to return: 100 if unset, and never more than 1,000.'
          schema:
            type: integer
            format: int32
        - name: page_token
          in: query
          description: |-
            The next_page_token of the previous page. The other fields, except
            page_size, must stay the same.
          schema:
            type: string
        - name: resource
          in: query
          description: |-
            Only the events of the tenant, site, domain, token or webhook with this name. A
            domain's tenant may be "-", which follows a hostname from one to another.
          schema:
            type: string
        - name: after
          in: query
          description: A cursor, or "now". If unset, start with the oldest event that is kept.
          schema:
            type: string
        - name: newest_first
          in: query
          description: Start with the newest event, and go back. It excludes after, and the reply has no cursor.
          schema:
            type: boolean
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListEventsResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/events:watch:
    get:
      tags:
        - EventService
      description: |-
        Sends the same events, and then each as it happens. There is a response at
        once and at least every 10 seconds, though it may have no events. The stream
        ends only with an error; resume it from the last cursor, on any server.
      operationId: EventService_WatchEvents
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: resource
          in: query
          description: As in ListEventsRequest.
          schema:
            type: string
        - name: after
          in: query
          description: A cursor, or "now". If unset, start with the oldest event that is kept.
          schema:
            type: string
      responses:
        "200":
          description: >-
            A stream of JSON objects, one on each line, and the schema is that of one line. Read each as it comes, as the body ends only with an error. The lines are the same for both media types.
          content:
            application/x-ndjson:
              schema: {$ref: '#/components/schemas/WatchEventsLine'}
            application/json:
              schema: {$ref: '#/components/schemas/WatchEventsLine'}
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/policy:
    get:
      tags:
        - RulesService
      description: |-
        Returns the policies of the deployment, a tenant, a site or a domain. The
        deployment's are not for tenant tokens.
      operationId: RulesService_GetPoliciesOfTenant
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Policies'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    put:
      tags:
        - RulesService
      description: |-
        Replaces the tenant's own policy if a tenant's token calls, and otherwise the
        platform's. An empty policy removes it. Only the operator sets the deployment's.
      operationId: RulesService_SetPolicyOfTenant
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: as_tenant
          in: query
          description: Replace the tenant's own policy, whoever calls.
          schema:
            type: boolean
        - name: etag
          in: query
          description: If set, write only if the resource's etag still matches.
          schema:
            type: string
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Policy'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Policies'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/sites:
    get:
      tags:
        - SiteService
      description: Lists sites, in the order of their names.
      operationId: SiteService_ListSites
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: page_size
          in: query
          description: 'The most to return: 100 if unset, and never more than 1,000.'
          schema:
            type: integer
            format: int32
        - name: page_token
          in: query
          description: |-
            The next_page_token of the previous page. The other fields, except
            page_size, must stay the same.
          schema:
            type: string
        - name: filter
          in: query
          description: |-
            An AIP-160 filter on name, shared, allowed_origin_ranges, version,
            status.state, status.serving_version, create_time and update_time.
          schema:
            type: string
        - name: query
          in: query
          description: |-
            Any part of "{tenant}/{site}".
            Case is ignored. Write "text*" for the start, and "*text" for the end.
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListSitesResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    post:
      tags:
        - SiteService
      description: Creates a site.
      operationId: SiteService_CreateSite
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: site_id
          in: query
          description: |-
            The last part of the name: up to 63 lower-case letters, digits and inner
            hyphens.
          schema:
            type: string
          required: true
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
        - name: request_id
          in: query
          description: |-
            Makes the create safe to repeat: the same request with the same id returns
            what the first one created. Up to 128 bytes; a UUID is a good choice.
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Site'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Site'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/sites/{site}:
    get:
      tags:
        - SiteService
      description: Returns a site.
      operationId: SiteService_GetSite
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: site
          in: path
          description: The site id.
          required: true
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Site'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    delete:
      tags:
        - SiteService
      description: |-
        Deletes a site that no domain names, or by force one with its domains, and
        returns it as it was.
      operationId: SiteService_DeleteSite
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: site
          in: path
          description: The site id.
          required: true
          schema:
            type: string
        - name: etag
          in: query
          description: If set, delete only if the etag still matches.
          schema:
            type: string
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
        - name: allow_missing
          in: query
          description: Succeed if there is no such site. The result then has only a change_token.
          schema:
            type: boolean
        - name: force
          in: query
          description: |-
            First delete the domains that name the site, other tenants' too if it is shared.
            They can be restored. If they are too many for one call, it fails with ABORTED
            and the reason DELETE_UNFINISHED, and a repeat goes on from there.
          schema:
            type: boolean
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Site'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    patch:
      tags:
        - SiteService
      description: Changes a site, and with it every domain that names it.
      operationId: SiteService_UpdateSite
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: site
          in: path
          description: The site id.
          required: true
          schema:
            type: string
        - name: update_mask
          in: query
          description: |-
            The fields to change. If unset, those that are populated; "*" for all.
            "config" replaces the whole configuration, and "config.routes" just that.
          schema:
            type: string
            format: field-mask
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
        - name: allow_missing
          in: query
          description: Create the site, from all of its fields, if it does not exist.
          schema:
            type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Site'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Site'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/sites/{site}/policy:
    get:
      tags:
        - RulesService
      description: |-
        Returns the policies of the deployment, a tenant, a site or a domain. The
        deployment's are not for tenant tokens.
      operationId: RulesService_GetPoliciesOfSite
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: site
          in: path
          description: The site id.
          required: true
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Policies'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    put:
      tags:
        - RulesService
      description: |-
        Replaces the tenant's own policy if a tenant's token calls, and otherwise the
        platform's. An empty policy removes it. Only the operator sets the deployment's.
      operationId: RulesService_SetPolicyOfSite
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: site
          in: path
          description: The site id.
          required: true
          schema:
            type: string
        - name: as_tenant
          in: query
          description: Replace the tenant's own policy, whoever calls.
          schema:
            type: boolean
        - name: etag
          in: query
          description: If set, write only if the resource's etag still matches.
          schema:
            type: string
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Policy'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Policies'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/sites/{site}/redirects:
    get:
      tags:
        - RulesService
      description: Returns the redirect list of a site or a domain.
      operationId: RulesService_GetRedirectsOfSite
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: site
          in: path
          description: The site id.
          required: true
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Redirects'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    put:
      tags:
        - RulesService
      description: Replaces the redirect list of a site or a domain. An empty list removes it.
      operationId: RulesService_SetRedirectsOfSite
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: site
          in: path
          description: The site id.
          required: true
          schema:
            type: string
        - name: etag
          in: query
          description: If set, write only if the resource's etag still matches.
          schema:
            type: string
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RedirectList'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Redirects'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/sites/{site}/versions:
    get:
      tags:
        - SiteService
      description: Lists a site's latest 20 versions and its last good one, newest first.
      operationId: SiteService_ListSiteVersions
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: site
          in: path
          description: The site id.
          required: true
          schema:
            type: string
        - name: page_size
          in: query
          description: 'The most to return: 100 if unset, and never more than 1,000.'
          schema:
            type: integer
            format: int32
        - name: page_token
          in: query
          description: |-
            The next_page_token of the previous page. The other fields, except
            page_size, must stay the same.
          schema:
            type: string
        - name: filter
          in: query
          description: An AIP-160 filter on version, state, serving, author, person and create_time.
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListSiteVersionsResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/sites/{site}/versions/{version}:
    get:
      tags:
        - SiteService
      description: Returns one of the versions of a site that are kept.
      operationId: SiteService_GetSiteVersion
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: site
          in: path
          description: The site id.
          required: true
          schema:
            type: string
        - name: version
          in: path
          description: The version id.
          required: true
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SiteVersion'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/sites/{site}:rollback:
    post:
      tags:
        - SiteService
      description: |-
        Gives a site a new version with the configuration of an earlier one, which
        is checked like any update.
      operationId: SiteService_RollbackSite
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: site
          in: path
          description: The site id.
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RollbackSiteRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Site'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/usage:
    get:
      tags:
        - UsageService
      description: |-
        Returns the figures of a period. It fails with USAGE_OFF if the deployment has
        no database for them.
      operationId: UsageService_GetUsage
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: tenant_uid
          in: query
          description: |-
            The uid of a tenant that had that id, in place of the one that has it now. It
            is for billing one that has been deleted, and not for a tenant's token.
          schema:
            type: string
        - name: hostname
          in: query
          description: |-
            Only the domain with this hostname. All names beneath a wildcard count as the
            wildcard. For "tenants/-", the tenant is the one that has it now.
          schema:
            type: string
        - name: start_time
          in: query
          description: If unset, the start of this month in UTC.
          schema:
            type: string
            format: date-time
        - name: end_time
          in: query
          description: The period ends just before this. If unset, it goes on to the end of this month.
          schema:
            type: string
            format: date-time
        - name: step
          in: query
          description: A series has up to 1,500 parts.
          schema:
            enum:
              - STEP_UNSPECIFIED
              - MINUTE
              - HOUR
              - DAY
            type: string
            format: enum
        - name: group_by
          in: query
          schema:
            enum:
              - GROUPING_UNSPECIFIED
              - TENANT
              - DOMAIN
            type: string
            format: enum
        - name: order_by
          in: query
          description: |-
            The field of Figures to rank by, highest first, which cannot be a latency. If
            unset, "requests".
          schema:
            type: string
        - name: page_size
          in: query
          description: 'How many to rank: 100 if unset, and at most 10,000.'
          schema:
            type: integer
            format: int32
        - name: page_token
          in: query
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Usage'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/webhooks:
    get:
      tags:
        - WebhookService
      description: Lists webhooks, in a stable but unspecified order.
      operationId: WebhookService_ListWebhooks
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: page_size
          in: query
          description: 'The most to return: 100 if unset, and never more than 1,000.'
          schema:
            type: integer
            format: int32
        - name: page_token
          in: query
          description: |-
            The next_page_token of the previous page. The other fields, except
            page_size, must stay the same.
          schema:
            type: string
        - name: filter
          in: query
          description: An AIP-160 filter on name, url, disabled, state, metadata.KEY, create_time and update_time.
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListWebhooksResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    post:
      tags:
        - WebhookService
      description: Creates a webhook, and returns it with its secret. It gets the events that follow.
      operationId: WebhookService_CreateWebhook
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: webhook_id
          in: query
          description: |-
            The last part of the name: up to 63 lower-case letters, digits and inner
            hyphens. If unset, the server chooses one.
          schema:
            type: string
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
        - name: request_id
          in: query
          description: |-
            Makes the create safe to repeat: the same request with the same id returns what the
            first one created, with its secret until the webhook changes. Up to 128 bytes.
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Webhook'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Webhook'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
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
  /v1/tenants/{tenant}/webhooks/{webhook}:
    get:
      tags:
        - WebhookService
      description: Returns a webhook, without its secret.
      operationId: WebhookService_GetWebhook
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: webhook
          in: path
          description: The webhook id.
          required: true
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Webhook'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    delete:
      tags:
        - WebhookService
      description: Deletes a webhook with its attempts, and returns it as it was.
      operationId: WebhookService_DeleteWebhook
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: webhook
          in: path
          description: The webhook id.
          required: true
          schema:
            type: string
        - name: etag
          in: query
          description: If set, delete only if the etag still matches.
          schema:
            type: string
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
        - name: allow_missing
          in: query
          description: Succeed if there is no such webhook. The result is then empty.
          schema:
            type: boolean
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Webhook'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    patch:
      tags:
        - WebhookService
      description: Changes a webhook. Messages that wait for a retry are then sent at once.
      operationId: WebhookService_UpdateWebhook
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: webhook
          in: path
          description: The webhook id.
          required: true
          schema:
            type: string
        - name: update_mask
          in: query
          description: The fields to change. If unset, those that are populated; "*" for all.
          schema:
            type: string
            format: field-mask
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Webhook'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Webhook'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/webhooks/{webhook}/attempts:
    get:
      tags:
        - WebhookService
      description: |-
        Lists a webhook's latest attempts, newest first. Of a burst, only some are
        kept, and failures come first among those.
      operationId: WebhookService_ListWebhookAttempts
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: webhook
          in: path
          description: The webhook id.
          required: true
          schema:
            type: string
        - name: page_size
          in: query
          description: 'The most to return: 100 if unset, and never more than 1,000, which is all that are kept.'
          schema:
            type: integer
            format: int32
        - name: failed_only
          in: query
          description: Leave out the successes.
          schema:
            type: boolean
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListWebhookAttemptsResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/webhooks/{webhook}:replay:
    post:
      tags:
        - WebhookService
      description: |-
        Has a webhook go on from another place in the log of events, in place of all
        that it has yet to deliver. An earlier place sends the events since then again.
      operationId: WebhookService_ReplayWebhook
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: webhook
          in: path
          description: The webhook id.
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ReplayWebhookRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Webhook'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/webhooks/{webhook}:rotate:
    post:
      tags:
        - WebhookService
      description: |-
        Gives a webhook a new secret, and returns it with that. For a while, messages
        are signed with the one before it too.
      operationId: WebhookService_RotateWebhookSecret
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: webhook
          in: path
          description: The webhook id.
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RotateWebhookSecretRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Webhook'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}/webhooks/{webhook}:send:
    post:
      tags:
        - WebhookService
      description: |-
        Sends one message now, and returns how that went: a message of the type
        "webhook.test", or an earlier one again. It is not retried.
      operationId: WebhookService_SendWebhookMessage
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
        - name: webhook
          in: path
          description: The webhook id.
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SendWebhookMessageRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/WebhookAttempt'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tenants/{tenant}:relabel:
    post:
      tags:
        - TenantService
      description: |-
        Gives a tenant the DNS label that it had before a restore, or in another
        deployment, so that its customers' records hold again. It fails with
        ALREADY_EXISTS if another tenant has that label. Not for tenant tokens.
      operationId: TenantService_RelabelTenant
      parameters:
        - name: tenant
          in: path
          description: The tenant id.
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RelabelTenantRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Tenant'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tokens:
    get:
      tags:
        - TokenService
      description: |-
        Lists the tokens that the caller manages, expired ones included, in a stable
        but unspecified order.
      operationId: TokenService_ListTokens
      parameters:
        - name: page_size
          in: query
          description: 'The most to return: 100 if unset, and never more than 1,000.'
          schema:
            type: integer
            format: int32
        - name: page_token
          in: query
          description: |-
            The next_page_token of the previous page. The other fields, except
            page_size, must stay the same.
          schema:
            type: string
        - name: filter
          in: query
          description: |-
            An AIP-160 filter on role, tenant, display_name, creator, person, create_time
            and expire_time.
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListTokensResponse'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    post:
      tags:
        - TokenService
      description: Creates a token. Only this call returns its secret.
      operationId: TokenService_CreateToken
      parameters:
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
        - name: request_id
          in: query
          description: |-
            Makes the create safe to repeat: the same caller's same request with the
            same id returns the first token, secret included. Up to 128 bytes.
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Token'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Token'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/tokens/{token}:
    get:
      tags:
        - TokenService
      description: Returns a token. "tokens/self" is the caller's own.
      operationId: TokenService_GetToken
      parameters:
        - name: token
          in: path
          description: The token id.
          required: true
          schema:
            type: string
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Token'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
    delete:
      tags:
        - TokenService
      description: |-
        Revokes a token at once, and returns it as it was. Any token may revoke
        itself, as "tokens/self". The descendants of a tenant's token are revoked with
        it. Neither a suspension nor a rate limit on writes stands in the way.
      operationId: TokenService_DeleteToken
      parameters:
        - name: token
          in: path
          description: The token id.
          required: true
          schema:
            type: string
        - name: validate_only
          in: query
          description: Check the request, and return its result without writing anything.
          schema:
            type: boolean
        - name: allow_missing
          in: query
          description: Succeed, with an empty result, if there is no such token.
          schema:
            type: boolean
        - name: cascade
          in: query
          description: |-
            Revoke its descendants too, as is always done for a tenant's token. With
            allow_missing, this also finds those of a token that has been revoked already.
          schema:
            type: boolean
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Token'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
  /v1/urls:explain:
    post:
      tags:
        - ExplainService
      description: |-
        Follows a request through the stored records as an Envoy would. It sends no
        request, writes nothing, and loads the name into no Envoy.
      operationId: ExplainService_ExplainUrl
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ExplainUrlRequest'
        required: true
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Explanation'
        "401": {$ref: '#/components/responses/Unauthenticated'}
        "429": {$ref: '#/components/responses/Exhausted'}
        default: {$ref: '#/components/responses/Error'}
components:
  schemas:
    AcmeAccount:
      type: object
      properties:
        directory:
          type: string
          description: The URL of the CA's directory.
        url:
          type: string
          description: Unset until the CA has confirmed the account.
        imported:
          type: boolean
        current:
          type: boolean
          description: It is the one that places orders at its CA.
        add_time:
          type: string
          description: When it was created, or last imported.
          format: date-time
        refusal:
          type: string
          description: Set if the CA does not know the account or has deactivated it. It is then not used.
        refuse_time:
          type: string
          description: When the CA refused it, if that is known.
          format: date-time
      description: An account at a CA. Its key is never returned.
    ApplyDeclarationsRequest:
      required:
        - manager
        - declarations
      type: object
      properties:
        manager:
          type: string
          description: Up to 63 lower-case letters, digits and inner hyphens.
        declarations:
          type: array
          items:
            $ref: '#/components/schemas/Declaration'
          description: From 1 to 1,000, and up to 4 MiB in all.
        validate_only:
          type: boolean
          description: Return what each would change, without writing anything.
        assumed:
          type: array
          items:
            $ref: '#/components/schemas/Declaration'
          description: |-
            Only with validate_only: what earlier requests of the same dry run would have
            written, and these need. They are applied first and get no results. Up to 2,000.
        adopt:
          type: boolean
          description: Become the manager of declared resources that have none.
        adopt_from:
          type: string
          description: Become the manager of declared resources that have this one.
        assumed_quota_use:
          type: array
          items:
            $ref: '#/components/schemas/QuotaUse'
          description: As in an ImportEntriesRequest.
    ApplyDeclarationsResponse:
      type: object
      properties:
        results:
          type: array
          items:
            $ref: '#/components/schemas/DeclarationResult'
          description: |-
            One for each declaration, in order. A dry run stops once these pass 3 MiB, and
            the declarations that have none are then to be sent again.
        quota_use:
          type: array
          items:
            $ref: '#/components/schemas/QuotaUse'
          description: As in an ImportEntriesResponse.
    BatchCreateDomainsRequest:
      required:
        - requests
      type: object
      properties:
        parent:
          type: string
          description: '"tenants/{tenant}".'
        requests:
          type: array
          items:
            $ref: '#/components/schemas/CreateDomainRequest'
          description: Up to 20. Their parent and validate_only are unset or match the batch's.
        validate_only:
          type: boolean
          description: Check the request, and return its result without writing anything.
    BatchCreateDomainsResponse:
      type: object
      properties:
        domains:
          type: array
          items:
            $ref: '#/components/schemas/Domain'
          description: In the order of the requests.
    Brand:
      type: object
      properties:
        display_name:
          type: string
          description: The platform's name, of up to 64 bytes.
        logo_url:
          type: string
          description: An HTTPS URL of up to 512 bytes. The logo is shown 24 pixels high, on white.
        color:
          type: string
          description: Such as "#0a66c2" or "#06c". Any colour stays readable.
      description: Whose page a set-up page appears to be.
    CancelReissueRequest:
      type: object
      properties: {}
    Certificate:
      type: object
      properties:
        source:
          anyOf: [{$ref: '#/components/schemas/Certificate_Source'}, {type: string}]
        dns_names:
          type: array
          items:
            type: string
          description: The names that it is good for.
        issuer:
          type: string
          description: The distinguished name of its issuer.
        serial_number:
          type: string
          description: In hexadecimal.
        sha256_fingerprint:
          type: string
          description: The SHA-256 of the leaf's DER form, in hexadecimal.
        key_type:
          type: string
          description: Such as "ECDSA P-256" or "RSA 2048".
        start_time:
          type: string
          description: When it became valid.
          format: date-time
        expire_time:
          type: string
          description: When it stops being valid.
          format: date-time
        renew_time:
          type: string
          description: When Shingle means to replace it. Unset if it will not.
          format: date-time
        acme_directory:
          type: string
          description: 'If it came by ACME: the URL of the CA''s directory.'
        acme_account:
          type: string
          description: 'If it came by ACME: the URL of the account that ordered it.'
        revoke_time:
          type: string
          description: When the operator had it revoked. It is served until it has been replaced.
          format: date-time
      description: What can be told of a certificate. Its key is never returned.
    CertificateAuthority:
      type: object
      properties:
        directory:
          type: string
          description: The URL of its directory.
        account:
          type: string
          description: The URL of the account that places orders there, once the CA has confirmed one.
        limits:
          type: string
          description: The limits that Shingle keeps to, as --acme-limits takes them.
        orders_left:
          type: integer
          description: How many new orders its limit allows now. Unset if it has no limit.
          format: int32
        problem:
          allOf:
            - $ref: '#/components/schemas/Problem'
          description: What holds up every order there, if anything but a pause does.
      description: A CA that certificates are ordered from.
    CertificateUpload:
      required:
        - certificate_pem
      type: object
      properties:
        certificate_pem:
          type: string
          description: The leaf and its intermediates as PEM, in any order.
        private_key_pem:
          type: string
          description: |-
            The leaf's unencrypted key as PEM. It may be left out if certificate_pem
            holds it.
      description: A certificate and its key. Each may be up to 64 KiB.
    ChangeStatus:
      type: object
      properties:
        state:
          anyOf: [{$ref: '#/components/schemas/ChangeStatus_State'}, {type: string}]
        lagging_envoys:
          type: array
          items:
            type: string
          description: |-
            The node ids of the Envoys that are known to lag or are missing, or the first
            of them if they are many. A tenant's token is told of none.
        lagging_envoy_count:
          type: integer
          description: How many those are in all.
          format: int32
        rejection:
          allOf:
            - $ref: '#/components/schemas/Rejection'
          description: Set if the state is REJECTED.
        lagging_routers:
          type: array
          items:
            type: string
          description: The same two for routers, with those inside shards.
        lagging_router_count:
          type: integer
          format: int32
      description: How far a write has come.
    CheckDomainRequest:
      type: object
      properties:
        name:
          type: string
    Checkup:
      type: object
      properties:
        level:
          enum:
            - LEVEL_UNSPECIFIED
            - OK
            - WARNING
            - FAILURE
          type: string
          description: The worst of the findings' levels.
          format: enum
        findings:
          type: array
          items:
            $ref: '#/components/schemas/Finding'
          description: At least one for each topic, in the order of the topics.
      description: What a check of the deployment found.
    Cluster:
      type: object
      properties:
        shards:
          type: array
          items:
            $ref: '#/components/schemas/Shard'
        routers:
          type: array
          items:
            $ref: '#/components/schemas/Router'
          description: Every shard has a router inside it, which is listed too.
        partition_count:
          type: integer
          description: How many partitions there are.
          format: int32
        single_holder_partition_count:
          type: integer
          description: Partitions that only one reachable shard holds.
          format: int32
        unheld_partition_count:
          type: integer
          description: Partitions that no reachable shard holds. Their names cannot be loaded.
          format: int32
        missing:
          type: array
          items:
            $ref: '#/components/schemas/MissingProcess'
          description: Routers first, and then in order of id.
        fleet_full:
          type: boolean
          description: No more routers and Envoys can be put on record, so a wait would not miss them.
    Cors:
      required:
        - allow_origins
      type: object
      properties:
        allow_origins:
          type: array
          items:
            type: string
          description: Such as "https://app.example.com", "https://*.example.com", or "*" for any. Up to 50.
        allow_methods:
          type: array
          items:
            type: string
          description: GET, HEAD and POST need no listing. "*" allows any.
        allow_headers:
          type: array
          items:
            type: string
          description: Request headers that a page may send. "*" allows any.
        expose_headers:
          type: array
          items:
            type: string
          description: Response headers that a page may read.
        allow_credentials:
          type: boolean
          description: Allows cookies and passwords. Not with the origin "*".
        max_age:
          pattern: ^-?(?:0|[1-9][0-9]{0,11})(?:\.[0-9]{1,9})?s$
          type: string
          description: How long a browser may remember a preflight's answer.
      description: Cross-origin resource sharing. Envoy answers preflight requests by itself.
    CreateDomainRequest:
      required:
        - parent
        - domain_id
        - domain
      type: object
      properties:
        parent:
          type: string
          description: '"tenants/{tenant}".'
        domain_id:
          type: string
          description: The hostname, or "*.parent".
        domain:
          $ref: '#/components/schemas/Domain'
        validate_only:
          type: boolean
          description: Check the request, and return its result without writing anything.
        request_id:
          type: string
          description: |-
            Makes the create safe to repeat: the same request with the same id returns
            what the first one created. Up to 128 bytes; a UUID is a good choice.
    CreateSetupLinkRequest:
      type: object
      properties:
        name:
          type: string
          description: The domain, "tenants/{tenant}/domains/{hostname}".
        with_www:
          type: boolean
          description: |-
            Show an apex together with its www. The name may be either, and the tenant
            must have both.
        ttl:
          pattern: ^-?(?:0|[1-9][0-9]{0,11})(?:\.[0-9]{1,9})?s$
          type: string
          description: 'How long the link works: 7 days if unset, and at most 30.'
        brand:
          allOf:
            - $ref: '#/components/schemas/Brand'
          description: A field that is unset is the deployment's. A tenant's token cannot set any.
        embed_origins:
          type: array
          items:
            type: string
          description: |-
            Up to 8 origins that may show the page in a frame, such as
            "https://app.example.net" or "https://*.example.net". If unset, none may.
    Declaration:
      type: object
      properties:
        tenant:
          $ref: '#/components/schemas/Tenant'
        site:
          $ref: '#/components/schemas/Site'
        domain:
          $ref: '#/components/schemas/Domain'
        deployment_policy:
          allOf:
            - $ref: '#/components/schemas/Policy'
          description: Only for the operator. It counts as a resource while it is not empty.
        update_fields:
          type: array
          items:
            type: string
          description: The fields that are declared. If empty, those that are populated.
        platform_policy:
          allOf:
            - $ref: '#/components/schemas/Policy'
          description: Each of these is declared if it is set. An empty one declares that there is none.
        tenant_policy:
          $ref: '#/components/schemas/Policy'
        redirects:
          allOf:
            - $ref: '#/components/schemas/RedirectList'
          description: Only for a site or a domain.
        fingerprint:
          type: string
          description: If set, fail with STALE_ETAG rather than change a resource that has another by now.
      description: |-
        A resource as it should be, with its rules. All of it is written at once.

        A resource that has no manager keeps whatever is not declared. The manager's own loses
        it, except for suspended, suspended_status, vouched, hand_over, its certificate, the
        tenant's policy if the platform calls, and whatever the caller may not change.
    DeclarationResult:
      type: object
      properties:
        outcome:
          anyOf: [{$ref: '#/components/schemas/EntryResult_Outcome'}, {type: string}]
        failure:
          $ref: '#/components/schemas/EntryFailure'
        old_manager:
          type: string
          description: The resource's manager before and after, if it has one.
        manager:
          type: string
        fingerprint:
          type: string
          description: |-
            Opaque. It stands for the resource as it was, even if it was missing. Unlike an
            etag, it stays the same when a certificate is issued.
        before:
          allOf:
            - $ref: '#/components/schemas/Declaration'
          description: |-
            Of a dry run that would change something: the resource as it is, unless it is
            missing, and as it would be stored. Secrets are "sealed:" references.
        after:
          $ref: '#/components/schemas/Declaration'
        change_token:
          type: string
          description: Opaque. Names the write, if there was one, for WaitForChange.
      description: What became of a declaration. One that failed has only the first two fields.
    DismissMissingRequest:
      required:
        - id
      type: object
      properties:
        id:
          type: string
          description: The id of a router, or the node id of an Envoy.
        validate_only:
          type: boolean
          description: Say which would be dismissed, and change nothing.
    DismissMissingResponse:
      type: object
      properties:
        dismissed:
          type: array
          items:
            $ref: '#/components/schemas/MissingProcess'
    DnsRecord:
      type: object
      properties:
        name:
          type: string
          description: In full, with no final dot.
        type:
          type: string
          description: '"A", "AAAA", "CNAME", "TXT" or "CAA".'
        value:
          type: string
          description: |-
            A TXT record's has no quotes around it. One that was seen is cut to 256
            bytes of printable ASCII.
        purpose:
          description: Unset for a record that was seen.
          anyOf: [{$ref: '#/components/schemas/DnsRecord_Purpose'}, {type: string}]
        optional:
          type: boolean
          description: The domain can go live without it.
      description: A DNS record that is to be set, or that was seen.
    Domain:
      type: object
      properties:
        name:
          type: string
          description: '"tenants/{tenant}/domains/{hostname}".'
        uid:
          readOnly: true
          type: string
          description: Tells this domain from any that had its name before.
        create_time:
          readOnly: true
          type: string
          format: date-time
        update_time:
          readOnly: true
          type: string
          format: date-time
        etag:
          type: string
          description: |-
            Opaque. Send it back in an update or delete to fail with ABORTED if the
            domain has changed since.
        change_token:
          readOnly: true
          type: string
          description: Opaque. Names the latest write to the domain, for WaitForChange.
        hostname:
          readOnly: true
          type: string
          description: In lower case and ASCII, with no final dot.
        site:
          type: string
          description: |-
            The site that serves the domain, "tenants/{tenant}/sites/{site}": one of
            the tenant's own or a shared one. Set exactly one of site, redirect and
            certificate_only.
        redirect:
          allOf:
            - $ref: '#/components/schemas/DomainRedirect'
          description: Answers every request with a redirect, in place of a site.
        vouched:
          type: boolean
          description: |-
            The caller vouches that the tenant owns the hostname. A tenant's token
            cannot change this. It is false for a domain with any other proof, and
            sending false leaves such a proof alone: UnverifyDomain withdraws it.
        certificate_only:
          type: boolean
          description: |-
            For a wildcard: serve no names, and only lend the certificate to exact
            names beneath it.
        shared:
          type: boolean
          description: |-
            For a wildcard: lend the certificate to other tenants' exact names too.
            Only the operator shares a wildcard, or changes one that is shared.
        metadata:
          type: object
          additionalProperties:
            type: string
          description: |-
            The platform's own notes: up to 64 entries, of 4,096 bytes in all. A
            tenant's token can read them, and cannot change them.
        certificate_upload:
          writeOnly: true
          allOf:
            - $ref: '#/components/schemas/CertificateUpload'
          description: |-
            A certificate to serve in place of a managed one. It is never returned, so
            an update that leaves it unset keeps the present certificate, unless
            update_mask names this field, which goes back to a managed one.
        hand_over:
          type: boolean
          description: |-
            Replace an uploaded certificate with a managed one before it ends. The
            upload is served until then.
        certificate:
          readOnly: true
          allOf:
            - $ref: '#/components/schemas/Certificate'
          description: The certificate that the domain is served with, if it has one yet.
        state:
          readOnly: true
          anyOf: [{$ref: '#/components/schemas/Domain_State'}, {type: string}]
        proof:
          readOnly: true
          anyOf: [{$ref: '#/components/schemas/Domain_Proof'}, {type: string}]
        rejection:
          readOnly: true
          allOf:
            - $ref: '#/components/schemas/Rejection'
          description: |-
            Set if an Envoy has rejected the domain since its latest write, or else the
            wildcard that it borrows from, or else its site's current version.
        dns_records:
          readOnly: true
          type: array
          items:
            $ref: '#/components/schemas/DnsRecord'
          description: |-
            The records to set. They stay the same for as long as the domain has this
            tenant and the operator lists what they point at. There are none if the
            deployment does not check DNS.
        problems:
          readOnly: true
          type: array
          items:
            $ref: '#/components/schemas/Problem'
          description: |-
            What keeps the domain from working, or soon will, in the order in which to
            mend it. A change to these is no change to the domain, or to its etag.
        delete_time:
          readOnly: true
          type: string
          description: Both are set for a deleted domain that can be restored.
          format: date-time
        purge_time:
          readOnly: true
          type: string
          format: date-time
      description: |-
        A tenant's claim on one hostname, or on "*.parent", which covers one label.
        An exact name beats a wildcard.
    DomainRedirect:
      required:
        - hostname
      type: object
      properties:
        hostname:
          type: string
          description: Such as "www.example.com".
        status:
          type: integer
          description: 301, 302, 303, 307 or 308. If unset, 308.
          format: int32
        hsts:
          $ref: '#/components/schemas/Hsts'
      description: Sends a domain's visitors to another hostname, with their path and query.
    Entry:
      type: object
      properties:
        tenant:
          $ref: '#/components/schemas/Tenant'
        site:
          $ref: '#/components/schemas/Site'
        domain:
          $ref: '#/components/schemas/Domain'
        redirects:
          allOf:
            - $ref: '#/components/schemas/Redirects'
          description: The redirect list of a site or domain that exists, or that an earlier entry makes.
        deployment_policy:
          allOf:
            - $ref: '#/components/schemas/Policy'
          description: The deployment's policy. Only for the operator.
        update_fields:
          type: array
          items:
            type: string
          description: |-
            The fields to change if the resource exists, as the paths of an update_mask.
            If empty, those that are populated; "*" for all. A new one is made from all
            of its fields. It is no FieldMask, whose JSON cannot hold every such path.
        acme_directory:
          type: string
          description: |-
            For a domain's certificate_upload that came by ACME: the URL of the CA's
            directory. Renewing it there then counts as a renewal, and not against the
            CA's limits on new names. Not for tenant tokens.
        acme_account:
          type: string
          description: 'With acme_directory: the URL of the account that ordered it, if that is known.'
        certificate_untrusted:
          type: boolean
          description: |-
            The certificate_upload is from a CA that browsers do not trust. However new
            it is, it then leaves in place one from another CA that is still valid,
            unless that is the local CA.
        proof:
          description: |-
            With a domain's vouched: the proof that the domain had where it was exported.
            One that is not verified yet gets this proof in place of VOUCHED, so DNS can
            still give its hostname to a later owner.
          anyOf: [{$ref: '#/components/schemas/Domain_Proof'}, {type: string}]
        dns_label:
          type: string
          description: |-
            For a tenant: its dns_label and delegation_uid, as RelabelTenant sets them. If
            unset, the tenant keeps its own. A tenant's token cannot change them.
        delegation_uid:
          type: string
        platform_policy:
          allOf:
            - $ref: '#/components/schemas/Policy'
          description: |-
            The policies of a tenant, site or domain, which are written together with it. If one
            is unset the resource keeps its own, and an empty one removes that.
        tenant_policy:
          $ref: '#/components/schemas/Policy'
      description: A tenant, site or domain as it should be.
    EntryFailure:
      type: object
      properties:
        code:
          type: integer
          description: The google.rpc.Code that a single call would have failed with.
          format: int32
        reason:
          type: string
          description: The reason in that call's ErrorInfo, such as "QUOTA_EXCEEDED".
        message:
          type: string
          description: The cause, in words for a person.
        field:
          type: string
          description: The entry's field at fault, such as "domain.site", if it is one field.
      description: Why an entry could not be imported or exported.
    EntryResult:
      type: object
      properties:
        outcome:
          anyOf: [{$ref: '#/components/schemas/EntryResult_Outcome'}, {type: string}]
        failure:
          allOf:
            - $ref: '#/components/schemas/EntryFailure'
          description: Set if the outcome is FAILED.
        warning:
          type: string
          description: What was passed over though the entry did not fail, in words for a person.
        tenant_created:
          type: boolean
          description: Its tenant was created for it.
      description: What became of an entry.
    Envoy:
      type: object
      properties:
        id:
          type: string
          description: Its node id.
        hostname_count:
          type: integer
          description: How many hostnames it holds or has asked for.
          format: int32
        spent_bytes:
          type: string
          description: About how much memory its hosts, certificates and clusters take.
        budget_bytes:
          type: string
          description: How much they may, before some are evicted.
        version:
          type: string
          description: Such as "1.40.2". Unset if it does not say.
        tls_expire_time:
          type: string
          description: When the certificate that it connected with ends, if it had one.
          format: date-time
        instance:
          type: string
          description: |-
            Tells this run of it from any other with its node id. Unset until it has its
            listeners, and while its connection is silent.
    Event:
      type: object
      properties:
        cursor:
          type: string
          description: Opaque, and unique to the event. Pass it as `after` to get what follows.
        event_time:
          type: string
          description: By the clock of the server that made the change.
          format: date-time
        author:
          type: string
          description: |-
            "tokens/{token}", or "shingle" for its own work. A tenant's token gets
            "platform" in place of a token that is not that tenant's.
        action:
          anyOf: [{$ref: '#/components/schemas/Event_Action'}, {type: string}]
        resources:
          type: array
          items:
            type: string
          description: The name of the resource, or of each in a batch.
        tenant:
          type: string
          description: '"tenants/{tenant}". Unset for what is no tenant''s, which only the operator sees.'
        changed_fields:
          type: array
          items:
            type: string
          description: The paths of the fields that an update or a move changed.
        site_version:
          type: string
          description: Of a site, the version that was written or rejected.
        counterpart:
          type: string
          description: Of a move, the domain's name under the other tenant. A tenant's token never gets it.
        detail:
          type: string
          description: More, in words for a person.
        resource_uids:
          type: array
          items:
            type: string
          description: |-
            The uid of each of resources, in the same order, which tells it from any other
            that has had its name. Empty unless they are tenants, sites or domains.
        problem:
          description: The problem that has started or ended.
          anyOf: [{$ref: '#/components/schemas/Problem_Code'}, {type: string}]
        person:
          type: string
          description: The person of the author's token, if it has one. A tenant's token never gets it.
      description: Says who changed what. It names fields, and never holds their values.
    ExplainUrlRequest:
      required:
        - url
      type: object
      properties:
        url:
          type: string
          description: An http or https URL of up to 8 KiB. With no scheme it is https.
        method:
          type: string
          description: GET if unset.
        headers:
          type: object
          additionalProperties:
            type: string
          description: |-
            The request's headers, but for Host: up to 128, and 64 KiB. Join the values of
            one that is repeated with ",".
        tenant:
          type: string
          description: |-
            As "tenants/TENANT": whose pending or deleted domain to tell of. A deleted one
            is found in no other way. To a tenant's token it is always its own.
        client_ip:
          type: string
          description: The visitor's address. If unset, it is one that no list has.
        country:
          type: string
          description: The visitor's country, as an ISO 3166 code. If unset, it is unknown.
    ExplainedOrigin:
      type: object
      properties:
        name:
          type: string
          description: Its name in the site.
        urls:
          type: array
          items:
            type: string
        backup_urls:
          type: array
          items:
            type: string
        share:
          type: number
          description: 'The part of such requests that it gets: more than 0, and at most 1.'
          format: double
        host:
          type: string
          description: The Host that it gets. Unset if that depends on which of its URLs is used.
        path:
          type: string
          description: The path and query that it gets.
      description: An origin, and what it would be asked for.
    Explanation:
      type: object
      properties:
        outcome:
          anyOf: [{$ref: '#/components/schemas/Explanation_Outcome'}, {type: string}]
        summary:
          type: string
          description: The outcome in words, for a person.
        url:
          type: string
          description: The URL as routes see it, with its path normalised.
        method:
          type: string
        https_redirect:
          type: string
          description: |-
            For an http URL, unless a policy has plain_http: where a 308 first sends the visitor.
            The other fields are then about that second request.
        domain:
          allOf:
            - $ref: '#/components/schemas/Domain'
          description: The name's own domain or the wildcard above it, with the certificate that is served.
        site_version:
          type: string
          description: The version of the domain's site that is served.
        skipped_routes:
          type: array
          items:
            $ref: '#/components/schemas/SkippedRoute'
          description: The routes that were tried and did not match, in order.
        matched_route:
          allOf:
            - $ref: '#/components/schemas/MatchedRoute'
          description: The one that matched. Unset for a site that has one origin and no routes.
        origins:
          type: array
          items:
            $ref: '#/components/schemas/ExplainedOrigin'
          description: Where the request may go. There are several only for a split.
        status:
          type: integer
          description: The status, if Envoy answers by itself.
          format: int32
        location:
          type: string
          description: The Location of a redirect.
        uncertain:
          type: boolean
          description: |-
            The answer may be another, as raw Envoy fields, a forward authentication or a
            password that the caller may not try bear on this request.
        notes:
          type: array
          items:
            type: string
          description: What else bears on the answer, in words.
        envoys:
          allOf:
            - $ref: '#/components/schemas/HoldingEnvoys'
          description: Unset for a tenant's token.
        rules:
          type: array
          items:
            type: string
          description: The rules that the request meets, in order and in words, up to any that answers it.
      description: What a request would get, and why.
    ExportEntriesResponse:
      type: object
      properties:
        entries:
          type: array
          items:
            $ref: '#/components/schemas/Entry'
          description: |-
            They have names and writable fields only. Every verified domain is vouched
            for, and its entry has its proof.
        next_page_token:
          type: string
          description: Set if there may be more, even when this page is short or empty.
        failures:
          type: array
          items:
            $ref: '#/components/schemas/EntryFailure'
          description: The records that belong on this page and cannot be read. Each message names one.
    Figures:
      type: object
      properties:
        requests:
          type: string
          description: Each counts when it ends, a WebSocket too.
        bytes_in:
          type: string
          description: Of bodies and WebSocket frames, as visitors sent and received them.
        bytes_out:
          type: string
        detailed_requests:
          type: string
          description: |-
            How many requests the other figures have seen. It falls short of a tenant's
            requests by those whose details were lost, as when no router was running.
        status_2xx:
          type: string
          description: |-
            By the class of the response's status. A WebSocket counts as 2xx, and a request
            whose visitor left before any response is in none.
        status_3xx:
          type: string
        status_4xx:
          type: string
        status_5xx:
          type: string
        refused:
          type: string
          description: Those that a policy, a suspension or the tenant's share of an Envoy turned away.
        origin_refused:
          type: string
          description: Those that got no response from the origin, by the cause.
        origin_timeout:
          type: string
        origin_tls:
          type: string
        origin_dns:
          type: string
        origin_reset:
          type: string
        latency_p50_ms:
          type: integer
          description: |-
            From a request's first byte to its response's, estimated from a histogram. A
            domain has none.
          format: int32
        latency_p95_ms:
          type: integer
          format: int32
        latency_p99_ms:
          type: integer
          format: int32
        failed_handshakes:
          type: string
          description: |-
            These are no tenant's, so only the figures of the whole deployment have them.
            TLS handshakes that failed or timed out.
        unknown_names:
          type: string
          description: Handshakes and requests for names that nobody serves.
      description: |-
        What is counted. A tenant's requests, bytes_in and bytes_out are exact. The rest,
        and all of a domain's, are counted over detailed_requests.
    Finding:
      type: object
      properties:
        topic:
          anyOf: [{$ref: '#/components/schemas/Finding_Topic'}, {type: string}]
        level:
          enum:
            - LEVEL_UNSPECIFIED
            - OK
            - WARNING
            - FAILURE
          type: string
          format: enum
        code:
          anyOf: [{$ref: '#/components/schemas/Finding_Code'}, {type: string}]
        seen:
          type: string
          description: What was seen, in words. It names only the first few of many.
        advice:
          type: string
          description: What to do. Unset if the level is OK.
    FixedResponse:
      type: object
      properties:
        status:
          type: integer
          description: From 200 to 599, but not a redirect. If unset, 200.
          format: int32
        body:
          type: string
          description: Up to 4 KiB.
        content_type:
          type: string
          description: The body's type. "text/plain; charset=utf-8" if unset.
      description: An answer that Envoy gives by itself.
    ForwardAuth:
      required:
        - url
      type: object
      properties:
        url:
          type: string
          description: An http or https URL, under the deployment's rules for origins.
        copy_headers:
          type: array
          items:
            type: string
          description: Headers of its answer that the origin is given, and that no visitor can send. Up to 16.
        timeout:
          pattern: ^-?(?:0|[1-9][0-9]{0,11})(?:\.[0-9]{1,9})?s$
          type: string
          description: 'How long it may take: 5 seconds if unset, and at most 30.'
        ca_pem:
          type: string
          description: The roots to trust, as PEM. Those of Envoy's machine if unset.
      description: |-
        A server that is sent each request's headers, as a GET. With a 2xx status the request
        goes on. A 5xx status or no answer gives 503, and any other answer goes to the visitor.
    HeaderChanges:
      type: object
      properties:
        set:
          type: object
          additionalProperties:
            type: string
          description: Headers to add, in place of any with the same name.
        remove:
          type: array
          items:
            type: string
          description: Headers to take out.
        add:
          type: object
          additionalProperties:
            type: string
          description: Headers to add, beside any with the same name.
      description: Changes to a set of headers. Values are literal text.
    Holder:
      type: object
      properties:
        shard:
          $ref: '#/components/schemas/Shard'
        assigned:
          type: boolean
          description: It should hold the partition. One that should not is about to let go of it.
        loaded:
          type: boolean
          description: It can answer for the partition now.
    HoldingEnvoys:
      type: object
      properties:
        ids:
          type: array
          items:
            type: string
          description: Their node ids, or the first 100 in order.
        count:
          type: integer
          description: How many those are in all.
          format: int32
        incomplete:
          type: boolean
          description: Some router or Envoy did not answer in time, so there may be more.
      description: The connected Envoys that have a name loaded. The others would load it when asked.
    Hsts:
      type: object
      properties:
        max_age:
          pattern: ^-?(?:0|[1-9][0-9]{0,11})(?:\.[0-9]{1,9})?s$
          type: string
          description: 'How long they remember it: a year if unset, and 0 to make them forget.'
        include_subdomains:
          type: boolean
          description: It holds for every name beneath the hostname too.
        preload:
          type: boolean
          description: The hostname may be built into browsers.
      description: Tells browsers to use only HTTPS for a hostname.
    ImportAcmeAccountRequest:
      required:
        - directory
        - private_key_pem
      type: object
      properties:
        directory:
          type: string
          description: The URL of the CA's directory, as the shards are given it.
        private_key_pem:
          type: string
          description: The account's unencrypted ECDSA or RSA key, as PEM.
    ImportEntriesRequest:
      required:
        - entries
      type: object
      properties:
        entries:
          type: array
          items:
            $ref: '#/components/schemas/Entry'
          description: From 1 to 1,000, and up to 4 MiB in all.
        validate_only:
          type: boolean
          description: |-
            Check the entries, and return their results without writing anything. Each
            sees what those before it in this request would have done.
        create_tenants:
          type: boolean
          description: Create the tenant of a site or domain if it does not exist.
        keep_certificates:
          type: boolean
          description: |-
            Leave the certificates to their owners to renew. Otherwise a domain that
            takes one gets hand_over. An entry that sets hand_over, or whose
            update_fields has it or "*", decides for itself.
        assumed:
          type: array
          items:
            $ref: '#/components/schemas/Entry'
          description: |-
            Only with validate_only: tenants and sites that earlier requests of the same
            dry run would have written, and that these entries need. They are applied
            first and get no results. Up to 2,000.
        assumed_quota_use:
          type: array
          items:
            $ref: '#/components/schemas/QuotaUse'
          description: |-
            Only with validate_only: the latest quota_use that earlier requests of the same
            dry run returned for these entries' tenants. Their quotas are judged by it.
    ImportEntriesResponse:
      type: object
      properties:
        results:
          type: array
          items:
            $ref: '#/components/schemas/EntryResult'
          description: One for each entry, in order.
        change_token:
          type: string
          description: |-
            Opaque. Names the call's last write, for WaitForChange. Once that is in
            effect, an Envoy that asks for any of the names gets it as imported. Unset
            for a dry run, and if every entry failed.
        quota_use:
          type: array
          items:
            $ref: '#/components/schemas/QuotaUse'
          description: 'For a dry run: what the entries'' tenants would have used after it.'
    Issuing:
      type: object
      properties:
        paused:
          type: boolean
        reissue:
          allOf:
            - $ref: '#/components/schemas/Reissue'
          description: The latest reissue, unless it was cancelled.
        counts:
          allOf:
            - $ref: '#/components/schemas/IssuingCounts'
          description: As the shards last reported them.
        problem:
          allOf:
            - $ref: '#/components/schemas/Problem'
          description: What holds up every order, if anything but a pause does.
        accounts:
          type: array
          items:
            $ref: '#/components/schemas/AcmeAccount'
          description: Oldest first.
        cas:
          type: array
          items:
            $ref: '#/components/schemas/CertificateAuthority'
          description: The CAs of the shard that answers, in the order in which they are tried.
        backlog_end_time:
          type: string
          description: |-
            When all the domains that are waiting, renewing, reissuing or limited are
            likely to have been ordered for. Unset if there are none, and while no
            order can be placed for a time that is not known.
          format: date-time
      description: How issuing stands in the whole fleet.
    IssuingCounts:
      type: object
      properties:
        waiting:
          type: integer
          description: In line for a first certificate.
          format: int32
        renewing:
          type: integer
          description: In line for a renewal that is due.
          format: int32
        reissuing:
          type: integer
          description: In line for a reissue.
          format: int32
        awaiting_dns:
          type: integer
          description: Not ordered for, because of their DNS or CAA records.
          format: int32
        failing:
          type: integer
          description: Without a certificate, after a setback at the CA.
          format: int32
        renewal_failing:
          type: integer
          description: With a certificate that could not be replaced, for any reason.
          format: int32
        expiring:
          type: integer
          description: |-
            With a managed certificate that has under a sixth of its life, and under
            14 days, left.
          format: int32
        expired:
          type: integer
          description: With a managed certificate that has ended.
          format: int32
        upload_expiring:
          type: integer
          description: With an uploaded certificate that is near its end, or past it.
          format: int32
        limited:
          type: integer
          description: Waiting for a limit on their own name, or on their registered domain.
          format: int32
        revoked:
          type: integer
          description: With a certificate that has been revoked, and has yet to be replaced.
          format: int32
      description: Numbers of domains. One domain may be in several.
    ListDomainsResponse:
      type: object
      properties:
        domains:
          type: array
          items:
            $ref: '#/components/schemas/Domain'
        next_page_token:
          type: string
          description: Set if there may be more. The page is then not empty, but may be short.
        total_size:
          type: integer
          description: How many matched on all pages, when the first was asked for.
          format: int32
        total_size_estimated:
          type: boolean
          description: The total is reckoned from a sample, as the filter takes long to count.
    ListEventsResponse:
      type: object
      properties:
        events:
          type: array
          items:
            $ref: '#/components/schemas/Event'
        next_page_token:
          type: string
          description: Set if there may be more, even when this page is short or empty.
        cursor:
          type: string
          description: |-
            How far this page has looked, which may be well past its last event. Pass it
            as `after` to get what happens later.
    ListManagedResourcesResponse:
      type: object
      properties:
        managed_resources:
          type: array
          items:
            $ref: '#/components/schemas/ManagedResource'
        next_page_token:
          type: string
          description: Set if there may be more, even when this page is short or empty.
    ListSiteVersionsResponse:
      type: object
      properties:
        site_versions:
          type: array
          items:
            $ref: '#/components/schemas/SiteVersion'
        next_page_token:
          type: string
          description: Set if there may be more, even when this page is short or empty.
    ListSitesResponse:
      type: object
      properties:
        sites:
          type: array
          items:
            $ref: '#/components/schemas/Site'
        next_page_token:
          type: string
          description: Set if there may be more. The page is then not empty, but may be short.
        total_size:
          type: integer
          description: How many matched on all pages, when the first was asked for.
          format: int32
        total_size_estimated:
          type: boolean
          description: The total is reckoned from a sample, as the filter takes long to count.
    ListTenantsResponse:
      type: object
      properties:
        tenants:
          type: array
          items:
            $ref: '#/components/schemas/Tenant'
        next_page_token:
          type: string
          description: Set if there may be more. The page is then not empty, but may be short.
        total_size:
          type: integer
          description: How many matched on all pages, when the first was asked for.
          format: int32
        total_size_estimated:
          type: boolean
          description: The total is reckoned from a sample, as the filter takes long to count.
    ListTokensResponse:
      type: object
      properties:
        tokens:
          type: array
          items:
            $ref: '#/components/schemas/Token'
        next_page_token:
          type: string
          description: Set if there may be more, even when this page is short or empty.
    ListWebhookAttemptsResponse:
      type: object
      properties:
        attempts:
          type: array
          items:
            $ref: '#/components/schemas/WebhookAttempt'
    ListWebhooksResponse:
      type: object
      properties:
        webhooks:
          type: array
          items:
            $ref: '#/components/schemas/Webhook'
        next_page_token:
          type: string
          description: Set if there may be more, even when this page is short or empty.
    ListedRedirect:
      required:
        - from
        - to
      type: object
      properties:
        from:
          type: string
          description: A path or a whole URL. If it has a query, a request's must start with the same parameters.
        to:
          type: string
          description: A path or a whole URL.
        status:
          type: integer
          description: 301, 302, 303, 307 or 308. If unset, 301.
          format: int32
      description: One entry of a list. The visitor's query is kept.
    LocateHostnameResponse:
      type: object
      properties:
        hostname:
          type: string
          description: In lower case and ASCII.
        partition:
          type: integer
          format: int32
        holders:
          type: array
          items:
            $ref: '#/components/schemas/Holder'
          description: The shards that hold the partition, or should.
    ManagedResource:
      type: object
      properties:
        resource:
          type: string
          description: '"deployment", or the name of a tenant, site or domain.'
        etag:
          type: string
        fingerprint:
          type: string
          description: As in a DeclarationResult.
        site:
          type: string
          description: 'Of a domain: the name of its site, if it has one.'
        dependent_count:
          type: integer
          description: How many sites and domains a tenant has, or how many domains name a site.
          format: int32
      description: What it takes to decide on deleting a resource.
    MatchedRoute:
      type: object
      properties:
        index:
          type: integer
          description: Its place among the site's routes, from 0.
          format: int32
        route:
          $ref: '#/components/schemas/Route'
    MissingProcess:
      type: object
      properties:
        kind:
          anyOf: [{$ref: '#/components/schemas/MissingProcess_Kind'}, {type: string}]
        id:
          type: string
          description: A router's id, or an Envoy's node id.
        router:
          type: string
          description: The id of the router that an Envoy was last seen at, if that is known.
        last_seen_time:
          type: string
          description: When the shard that is asked last saw it, or else first learned of it.
          format: date-time
        forget_time:
          type: string
          description: When that shard will forget it.
          format: date-time
      description: |-
        A router or Envoy that has gone without a goodbye, and so may still be serving
        what it had. No wait succeeds until it returns or restarts, is dismissed, or
        is forgotten.
    MoveDomainRequest:
      type: object
      properties:
        name:
          type: string
        etag:
          type: string
          description: If set, move only if the etag still matches.
        validate_only:
          type: boolean
          description: Check the request, and return its result without writing anything.
        destination_tenant:
          type: string
          description: |-
            "tenants/{tenant}". If unset, the domain stays with its tenant. A pending
            claim that the new tenant has on the hostname is deleted, and can be restored.
        destination_site:
          type: string
          description: |-
            "tenants/{tenant}/sites/{site}". If unset, the domain keeps its redirect or its
            site, which the new tenant must be able to use.
        metadata_policy:
          enum:
            - METADATA_POLICY_UNSPECIFIED
            - KEEP
            - REPLACE
          type: string
          format: enum
        metadata:
          type: object
          additionalProperties:
            type: string
          description: Only for the policy REPLACE.
        keep_rules:
          type: boolean
          description: |-
            Lets the old tenant's policy and the domain's redirects go with it to another
            tenant. Without this, such a move is refused while it has either.
    Origin:
      type: object
      properties:
        url:
          type: string
          description: |-
            "http://HOST[:PORT][/PATH]" or "https://HOST[:PORT][/PATH]". The path is put ahead
            of each request's, and is the same in all of an origin's URLs.
        tls:
          allOf:
            - $ref: '#/components/schemas/OriginTls'
          description: How an https origin is verified.
        urls:
          type: array
          items:
            type: string
          description: Several URLs of one scheme, whose addresses take requests in turn.
        backup_urls:
          type: array
          items:
            type: string
          description: URLs of that scheme too, for when the others cannot be reached.
        protocol:
          enum:
            - PROTOCOL_UNSPECIFIED
            - HTTP1
            - HTTP2
          type: string
          description: HTTP1 if unset.
          format: enum
        regions:
          type: array
          items:
            $ref: '#/components/schemas/OriginRegion'
          description: |-
            URLs by region. An Envoy uses those of its own region while it can reach any, and
            then the others. One in none of these regions uses them all. Up to 8.
        secret_header:
          allOf:
            - $ref: '#/components/schemas/SecretHeader'
          description: A header that every request to this origin has, so that it can refuse all others.
      description: Servers that give the same answers. Set one of url, urls and regions.
    OriginRegion:
      required:
        - name
        - urls
      type: object
      properties:
        name:
          type: string
          description: As given to the Envoys there.
        urls:
          type: array
          items:
            type: string
      description: An origin's servers in one region.
    OriginTls:
      type: object
      properties:
        server_name:
          type: string
          description: |-
            The name to send as SNI and to expect in the certificate. Each URL's own host
            if unset.
        ca_pem:
          type: string
          description: The roots to trust, as PEM. Those of Envoy's machine if unset.
        client_certificate_pem:
          type: string
          description: A certificate that Envoy shows to the origin, as PEM, with any intermediates.
        client_key_pem:
          type: string
          description: |-
            Its key, as PEM. It is returned as a "sealed:" reference, which keeps the key if it
            is sent back.
      description: An origin's certificate is always verified. This says against what.
    PauseIssuingRequest:
      type: object
      properties: {}
    Policies:
      type: object
      properties:
        resource:
          type: string
          description: '"deployment", or the name of a tenant, site or domain.'
        platform_policy:
          allOf:
            - $ref: '#/components/schemas/Policy'
          description: |-
            What the operator or the platform has set. A tenant's token can read it, and can
            neither change it nor delete the site or domain that has it.
        tenant_policy:
          allOf:
            - $ref: '#/components/schemas/Policy'
          description: What the tenant has set.
        etag:
          type: string
          description: The resource's.
        change_token:
          type: string
          description: Opaque. Names the latest write to the resource, for WaitForChange.
      description: The two policies that a resource can have. Both apply.
    Policy:
      type: object
      properties:
        allow_ips:
          type: array
          items:
            type: string
          description: |-
            If there are any of these or of allow_countries, all other visitors get 403. Each
            is an address, a CIDR range, or two addresses with "-" between. Up to 20,000.
        deny_ips:
          type: array
          items:
            type: string
          description: Visitors that get 403, even if they are allowed. Up to 20,000.
        allow_countries:
          type: array
          items:
            type: string
          description: |-
            The same two by ISO 3166 code, such as "DE". "XX" stands for an unknown country.
            They need the operator to have given Envoy a MaxMind database.
        deny_countries:
          type: array
          items:
            type: string
        passwords:
          type: object
          additionalProperties:
            type: string
          description: |-
            Passwords by user name, for HTTP Basic authentication. Up to 100. A value may also be
            a "{SHA}" digest from `htpasswd -s`. Each is returned as a "sealed:" reference,
            which keeps the password if it is sent back.
        forward_auth:
          allOf:
            - $ref: '#/components/schemas/ForwardAuth'
          description: Asks a server of yours about each request.
        max_body:
          type: string
          description: The largest request body, such as "10MB". A larger one gets 413.
        cors:
          allOf:
            - $ref: '#/components/schemas/Cors'
          description: Lets other origins' pages read responses.
        rate_limit:
          allOf:
            - $ref: '#/components/schemas/RateLimit'
          description: Requests beyond these rates get 429.
        max_concurrent_requests:
          type: integer
          description: |-
            How many requests one tenant may have under way to each origin, on each Envoy. Any
            more get 503. Only for the deployment or a tenant.
          format: int32
        maintenance:
          type: boolean
          description: Answers 503. False switches off the maintenance of a wider level.
        maintenance_except:
          type: array
          items:
            type: string
          description: The addresses that this policy's maintenance lets through. Up to 20,000.
        pages:
          type: object
          additionalProperties:
            type: string
          description: |-
            HTML of up to 64 KiB, for an answer that Envoy gives by itself. The keys are 401, 403,
            404, 413, 429, 502, 503 and 504, "error" for any status that has no page, and
            "maintenance", "pending" and "suspended". Only the platform sets the last.
            "{{request_id}}" in a page becomes the request's id.
        plain_http:
          type: boolean
          description: Serves plain HTTP, in place of a redirect to HTTPS. Not for a route.
      description: |-
        Rules that Envoy applies to a request before it reaches an origin. A policy file is
        this message as YAML or JSON.

        The levels are the deployment, a tenant, a site, a route and a domain. A request must
        pass every level. For a page or a switch the most specific level wins, but a tenant
        cannot loosen what the platform has set.
    Problem:
      type: object
      properties:
        code:
          anyOf: [{$ref: '#/components/schemas/Problem_Code'}, {type: string}]
        actor:
          anyOf: [{$ref: '#/components/schemas/Problem_Actor'}, {type: string}]
        message:
          type: string
          description: The cause and the fix, in English. Its wording may change.
        expected:
          type: array
          items:
            $ref: '#/components/schemas/DnsRecord'
          description: The records that would mend it.
        seen:
          type: array
          items:
            $ref: '#/components/schemas/DnsRecord'
          description: Up to 8 of the records that DNS gave, less any address that is not public.
        start_time:
          type: string
          description: Since when there has been a problem with this code.
          format: date-time
        next_check_time:
          type: string
          description: When Shingle looks again by itself. Unset if it will not.
          format: date-time
        estimate_time:
          type: string
          description: When a wait is likely to end, if that is known.
          format: date-time
        customer_message:
          type: string
          description: |-
            What to tell the domain's owner, in plain English. Unlike message, it names no
            tenant, site, flag or command, and not Shingle. Its wording may change.
      description: Something that keeps a domain from working, or soon will.
    Quota:
      type: object
      properties:
        domains:
          type: integer
          description: Of domain_count.
          format: int32
        sites:
          type: integer
          description: Of site_count.
          format: int32
        routes:
          type: integer
          description: Of route_count.
          format: int32
        origins:
          type: integer
          description: Of origin_count.
          format: int32
        rule_bytes:
          type: integer
          description: Of rule_bytes.
          format: int32
        writes_per_minute:
          type: integer
          description: Calls that change something, on all servers together. At least 1.
          format: int32
        calls_per_minute:
          type: integer
          description: |-
            Calls of any kind and outcome, on each server. A call counts once more for
            each 16 KiB of its request and reply. At least 1.
          format: int32
        write_bytes_per_minute:
          type: integer
          description: What its writes put in etcd, on all servers together. At least 1.
          format: int32
        event_bytes_per_day:
          type: integer
          description: What its writes add to the log of events, on all servers together. At least 1.
          format: int32
      description: |-
        Limits on a tenant. For each, -1 means that there is none.

        A write fails with RESOURCE_EXHAUSTED if it would raise a count above its
        limit. The operator's token is held only to those that the tenant itself has.
        The rates hold only for the tenant's own tokens, which may use a minute's or a
        day's allowance at once.
    QuotaUse:
      type: object
      properties:
        tenant:
          type: string
          description: '"tenants/{tenant}".'
        domains:
          type: integer
          format: int32
        sites:
          type: integer
          format: int32
        routes:
          type: integer
          format: int32
        origins:
          type: integer
          format: int32
        rule_bytes:
          type: integer
          format: int32
        origin_sites:
          type: object
          additionalProperties:
            type: integer
            format: int32
          description: |-
            How many of its sites would have each origin, by an opaque id, as an origin that
            sites share counts once. A response has the origins of its request's sites. Send
            back those of all earlier responses with any request that has a site of the tenant.
      description: How much of its quota a tenant would have used at some point of a dry run.
    RankedUsage:
      type: object
      properties:
        tenant:
          type: string
          description: '"tenants/{tenant}". It may have been deleted since.'
        tenant_uid:
          type: string
        hostname:
          type: string
          description: Set for a domain.
        figures:
          $ref: '#/components/schemas/Figures'
      description: The figures of one tenant, or of one domain while that tenant had it.
    RateLimit:
      type: object
      properties:
        per_ip:
          type: string
          description: 'For each visitor of a tenant: an IPv4 address, or an IPv6 /64.'
        per_hostname:
          type: string
          description: For each hostname.
        per_tenant:
          type: string
          description: For each tenant.
        total:
          type: string
          description: For all the requests that the policy applies to.
        count_only:
          type: boolean
          description: Refuses nothing, and marks the requests that it would have refused.
      description: |-
        Rates such as "20/s", "3000/m" or "10000/h". Each Envoy counts by itself, and lets a
        whole period's requests come at once.
    Redirect:
      type: object
      properties:
        url:
          type: string
          description: 'The whole target: an http or https URL, or a path with any query.'
        hostname:
          type: string
          description: Replaces the hostname.
        path:
          type: string
          description: Replaces the whole path.
        prefix:
          type: string
          description: Or replaces the prefix that the route matched.
        drop_query:
          type: boolean
          description: Leaves out the query.
        status:
          type: integer
          description: 301, 302, 303, 307 or 308. If unset, 308.
          format: int32
      description: |-
        Where a visitor is sent: to url, or else to the URL that was asked for with some
        of its parts replaced. In the path of url, and in path, $1 to $9 stand for the groups
        of the route's regex, and $$ for a dollar sign.
    RedirectList:
      type: object
      properties:
        redirects:
          type: array
          items:
            $ref: '#/components/schemas/ListedRedirect'
          description: Up to 20,000, and 3 MB in all.
      description: Old URLs, and where they have gone. They are looked up ahead of a site's routes.
    Redirects:
      type: object
      properties:
        resource:
          type: string
          description: The name of a site or domain.
        list:
          allOf:
            - $ref: '#/components/schemas/RedirectList'
          description: SetRedirects leaves it out, and gives only its count.
        count:
          type: integer
          description: How many redirects the list has.
          format: int32
        etag:
          type: string
          description: The resource's.
        change_token:
          type: string
          description: Opaque. Names the latest write to the resource, for WaitForChange.
      description: The redirect list of a resource.
    ReinstateDomainRequest:
      type: object
      properties:
        name:
          type: string
          description: The claim that is to have the hostname back. Its tenant must be named.
        etag:
          type: string
          description: If set, reinstate only if the claim's etag still matches.
        validate_only:
          type: boolean
          description: Check the request, and return its result without writing anything.
    Reissue:
      type: object
      properties:
        start_time:
          type: string
          format: date-time
        per_hour:
          type: integer
          description: The most orders that it places in an hour.
          format: int32
      description: A replacement of all managed certificates.
    Rejection:
      type: object
      properties:
        resource:
          type: string
          description: The site or domain at fault. Unset if none is, as when Envoy's port is taken.
        site_version:
          type: string
          description: The version at fault, if that resource is a site.
        reason:
          type: string
          description: |-
            Envoy's words, cleaned of secrets. They can quote raw Envoy fields, so a
            viewer never gets them.
        envoy:
          type: string
          description: The node id of the Envoy. A tenant's token never gets it.
        reject_time:
          type: string
          description: Unset for a rejection that is not stored.
          format: date-time
      description: |-
        An Envoy's refusal of a site or domain. A tenant's token gets only the time,
        unless the resource at fault is its own and is not shared.
    RelabelTenantRequest:
      required:
        - dns_label
      type: object
      properties:
        name:
          type: string
        etag:
          type: string
          description: If set, relabel only if the etag still matches.
        validate_only:
          type: boolean
          description: Check the request, and return its result without writing anything.
        dns_label:
          type: string
          description: As the tenant had it. It is the first label of its customers' CNAME targets.
        delegation_uid:
          type: string
          description: As the tenant had it. If unset, it stays as it is.
    ReplayWebhookRequest:
      required:
        - after
      type: object
      properties:
        name:
          type: string
        after:
          type: string
          description: An event's cursor, "oldest" for all that the log has, or "now" to skip what waits.
        validate_only:
          type: boolean
          description: Check the request, and return its result without writing anything.
    ResumeIssuingRequest:
      type: object
      properties: {}
    Retry:
      type: object
      properties:
        attempts:
          type: integer
          description: 'The most tries, the first included: from 1, for no retries, to 5. If unset, 4.'
          format: int32
        on_statuses:
          type: array
          items:
            type: integer
            format: int32
          description: Also after a response with one of these statuses, from 400 to 599.
        on_reset:
          type: boolean
          description: Also after the origin hangs up without a response.
        per_try_timeout:
          pattern: ^-?(?:0|[1-9][0-9]{0,11})(?:\.[0-9]{1,9})?s$
          type: string
          description: Also after this long without the start of a response. It implies on_reset.
      description: |-
        When a request is sent again, to another address if there is one. One that could
        not be delivered always is, as is a GET, HEAD or OPTIONS on which the origin hangs up.
        The other causes repeat a request that the origin may have acted on, whatever its method.
    Revocation:
      type: object
      properties:
        domain:
          type: string
          description: '"tenants/TENANT/domains/HOSTNAME".'
        deleted:
          type: boolean
          description: The domain has been deleted, and can be restored.
        serial_number:
          type: string
          description: The certificate's, in hexadecimal.
        acme_directory:
          type: string
          description: The URL of the directory of the CA that issued it, if that is known.
        outcome:
          anyOf: [{$ref: '#/components/schemas/Revocation_Outcome'}, {type: string}]
        detail:
          type: string
          description: Why it was skipped or failed, in English.
      description: What became of one certificate that was to be revoked.
    RevokeCertificatesRequest:
      required:
        - name
      type: object
      properties:
        name:
          type: string
          description: '"tenants/TENANT/domains/HOSTNAME", or "tenants/TENANT" for all of a tenant''s.'
        reason:
          anyOf: [{$ref: '#/components/schemas/RevokeCertificatesRequest_Reason'}, {type: string}]
        cutoff_time:
          type: string
          description: |-
            Certificates that were ordered after this are left alone. It is the present
            if unset. Give the first reply's to go on or to repeat a call, so that no
            replacement is revoked.
          format: date-time
        validate_only:
          type: boolean
          description: Says what would be revoked, and asks no CA.
        page_token:
          type: string
          description: The next_page_token of the call before.
    RevokeCertificatesResponse:
      type: object
      properties:
        revocations:
          type: array
          items:
            $ref: '#/components/schemas/Revocation'
          description: One for each certificate that was looked at. There may be none, though more follow.
        next_page_token:
          type: string
          description: Set if the tenant has more domains.
        cutoff_time:
          type: string
          description: The one that was applied.
          format: date-time
    Rewrite:
      type: object
      properties:
        path:
          type: string
          description: Replaces the whole path.
        prefix:
          type: string
          description: Or replaces the prefix that the route matched.
        host:
          type: string
          description: Replaces the Host header. The visitor's is then in X-Forwarded-Host.
        host_from_url:
          type: boolean
          description: Or replaces it with the host and port of the URL that the request goes to.
      description: |-
        Changes to what an origin is asked for. The query is kept. In path, $1 to $9 stand for
        the groups of the route's regex, and $$ for a dollar sign.
    RollbackSiteRequest:
      type: object
      properties:
        name:
          type: string
          description: '"tenants/{tenant}/sites/{site}".'
        version:
          type: string
          description: The version to go back to. If unset, the newest good one before the current.
        etag:
          type: string
          description: If set, roll back only if the site's etag still matches.
        validate_only:
          type: boolean
          description: Check the request, and return its result without writing anything.
    RotateWebhookSecretRequest:
      type: object
      properties:
        name:
          type: string
        etag:
          type: string
          description: If set, rotate only if the etag still matches.
        validate_only:
          type: boolean
          description: Check the request, and return its result without writing anything.
        overlap:
          pattern: ^-?(?:0|[1-9][0-9]{0,11})(?:\.[0-9]{1,9})?s$
          type: string
          description: |-
            How long the present secret goes on signing: 24 hours if unset, and at most 30
            days. Give 0 for one that has leaked.
    Route:
      type: object
      properties:
        match:
          allOf:
            - $ref: '#/components/schemas/RouteMatch'
          description: Which requests the route takes. All of them if unset.
        origin:
          type: string
          description: The name of an origin.
        split:
          type: array
          items:
            $ref: '#/components/schemas/WeightedOrigin'
          description: Origins that share the requests in proportion to their weights.
        redirect:
          allOf:
            - $ref: '#/components/schemas/Redirect'
          description: Sends the visitor elsewhere.
        respond:
          allOf:
            - $ref: '#/components/schemas/FixedResponse'
          description: Answers without an origin.
        sticky:
          allOf:
            - $ref: '#/components/schemas/Sticky'
          description: Keeps each visitor with one origin of the split.
        rewrite:
          allOf:
            - $ref: '#/components/schemas/Rewrite'
          description: Changes the path or Host that the origin gets.
        request_headers:
          allOf:
            - $ref: '#/components/schemas/HeaderChanges'
          description: Changes to the request's headers, made after the site's.
        response_headers:
          allOf:
            - $ref: '#/components/schemas/HeaderChanges'
          description: Changes to the response's headers, made after the site's.
        timeout:
          pattern: ^-?(?:0|[1-9][0-9]{0,11})(?:\.[0-9]{1,9})?s$
          type: string
          description: |-
            The time from the end of the request to the end of the response, retries
            included. If unset, only Envoy's limit on any request holds, which is 4
            hours by default.
        idle_timeout:
          pattern: ^-?(?:0|[1-9][0-9]{0,11})(?:\.[0-9]{1,9})?s$
          type: string
          description: Ends a request or WebSocket on which nothing moves. 5 minutes if unset.
        retry:
          allOf:
            - $ref: '#/components/schemas/Retry'
          description: If unset, only a request that no origin has acted on is tried again.
        policy:
          allOf:
            - $ref: '#/components/schemas/Policy'
          description: Rules for the requests that take this route.
        envoy:
          type: object
          description: Fields of Envoy's Route, like those of the site.
      description: What is done with matching requests. Set one of origin, split, redirect and respond.
    RouteMatch:
      type: object
      properties:
        prefix:
          type: string
          description: |-
            The path starts with this text, so "/api" also matches "/apis". It is
            literal, and may not end in "*".
        exact:
          type: string
          description: The path is this text.
        regex:
          type: string
          description: The whole path matches this RE2 expression.
        methods:
          type: array
          items:
            type: string
          description: The method is one of these.
        headers:
          type: array
          items:
            $ref: '#/components/schemas/ValueMatch'
          description: Conditions on headers.
        query:
          type: array
          items:
            $ref: '#/components/schemas/ValueMatch'
          description: Conditions on query parameters, as they are spelled in the URL.
      description: |-
        Conditions on a request, all of which must hold. Set at most one of prefix, exact
        and regex, which look at the path without its query.
    Router:
      type: object
      properties:
        id:
          type: string
        relay:
          type: boolean
          description: It runs alone, and not inside a shard.
        stale:
          type: boolean
          description: For some partition, it reaches no shard that is following etcd.
        subscription_count:
          type: integer
          description: How many records it subscribes to.
          format: int32
        envoys:
          type: array
          items:
            $ref: '#/components/schemas/Envoy'
        version:
          type: string
          description: That of its build of Shingle.
        tls_expire_time:
          type: string
          description: When its certificate for mutual TLS ends, if it has one.
          format: date-time
        instance:
          type: string
          description: Tells this run of it from any other.
    SecretHeader:
      required:
        - name
        - value
      type: object
      properties:
        name:
          type: string
        value:
          type: string
          description: It is returned as a "sealed:" reference, which keeps the value if it is sent back.
      description: A header whose value only Envoy and an origin know.
    SendWebhookMessageRequest:
      type: object
      properties:
        name:
          type: string
        message_id:
          type: string
          description: That of a message to send again. If unset, a test is sent.
        validate_only:
          type: boolean
          description: Check the request, and send nothing.
    SetupLink:
      type: object
      properties:
        url:
          type: string
        expire_time:
          type: string
          format: date-time
        hostnames:
          type: array
          items:
            type: string
          description: The hostnames that the page shows.
      description: A link to a set-up page.
    Shard:
      type: object
      properties:
        id:
          type: string
        zone:
          type: string
        address:
          type: string
          description: Where routers reach it.
        state:
          anyOf: [{$ref: '#/components/schemas/Shard_State'}, {type: string}]
        reachable:
          type: boolean
          description: |-
            Whether it is answering. If not, the fields from loaded_partition_count on
            are unset.
        assigned_partition_count:
          type: integer
          description: The partitions that it should hold.
          format: int32
        loaded_partition_count:
          type: integer
          description: Those that it can answer for.
          format: int32
        stale:
          type: boolean
          description: It is not following etcd, so its answers may be out of date.
        lag_revisions:
          type: string
          description: How many writes it is behind the most advanced shard.
        unreadable_record_count:
          type: integer
          description: How many of its records it cannot read in their newest form, or fewer if there are over 256. Its log names them.
          format: int32
    Site:
      type: object
      properties:
        name:
          type: string
          description: '"tenants/{tenant}/sites/{site}".'
        uid:
          readOnly: true
          type: string
          description: Tells this site from any that had its name before.
        create_time:
          readOnly: true
          type: string
          format: date-time
        update_time:
          readOnly: true
          type: string
          format: date-time
        etag:
          type: string
          description: |-
            Opaque. Send it back in an update or delete to fail with ABORTED if the
            site has changed since.
        change_token:
          readOnly: true
          type: string
          description: Opaque. Names the latest write to the site, for WaitForChange.
        config:
          allOf:
            - $ref: '#/components/schemas/SiteConfig'
          description: What the site does with a request.
        shared:
          type: boolean
          description: |-
            Any tenant's domains may name a shared site, though only its own tenant can
            read it. Only the operator shares a site, or changes one that is shared.
        domain_count:
          readOnly: true
          type: integer
          description: How many domains name the site, pending ones included.
          format: int32
        allowed_origin_ranges:
          type: array
          items:
            type: string
          description: |-
            Up to 16 address ranges, such as "10.0.0.0/8", that this site's origins may
            be in though they are not public. Only the operator changes them.
        version:
          readOnly: true
          type: string
          description: 'The number of config: 1 at first, and one more with every change to it.'
        status:
          readOnly: true
          allOf:
            - $ref: '#/components/schemas/SiteStatus'
      description: 'Origins and the routes to them. A site has no hostnames: domains name it.'
    SiteConfig:
      type: object
      properties:
        origins:
          type: object
          additionalProperties:
            $ref: '#/components/schemas/Origin'
          description: |-
            The servers behind the site, by a name that routes use. Up to 16. A site whose
            routes only redirect or respond needs none.
        routes:
          type: array
          items:
            $ref: '#/components/schemas/Route'
          description: |-
            Tried in order; the first that matches wins, and with none the answer is
            404. Up to 1,000. A site with one origin needs no routes.
        response_headers:
          allOf:
            - $ref: '#/components/schemas/HeaderChanges'
          description: Changes to the headers of every response.
        request_headers:
          allOf:
            - $ref: '#/components/schemas/HeaderChanges'
          description: Changes to the headers of every request that goes to an origin.
        hsts:
          allOf:
            - $ref: '#/components/schemas/Hsts'
          description: Adds Strict-Transport-Security to every response.
        compression:
          type: boolean
          description: Compresses text for visitors that accept it, unless the origin already has.
        policy:
          allOf:
            - $ref: '#/components/schemas/Policy'
          description: Rules for every request to the site. They apply beside those of SetPolicy.
        envoy:
          type: object
          description: |-
            Fields of Envoy's VirtualHost, in its JSON form, for what this message lacks.
            Only the operator writes a site that has any.
      description: |-
        What a site does with a request. A site file is this message as YAML or JSON.
        Its text is literal, but for the captures of a route's regex in a new path.
    SiteStatus:
      type: object
      properties:
        state:
          anyOf: [{$ref: '#/components/schemas/SiteVersion_State'}, {type: string}]
        serving_version:
          type: string
          description: |-
            The version that Envoys are given. That is the current one, unless it has
            raw Envoy fields and was rejected before any Envoy accepted it. It is then
            the last good one, or 0 if there is none, and the site's domains answer 503.
        rejection:
          allOf:
            - $ref: '#/components/schemas/Rejection'
          description: Set if the state is REJECTED.
        problems:
          type: array
          items:
            $ref: '#/components/schemas/Problem'
          description: Has one while visitors' requests show that an origin is failing.
      description: What Envoys have made of a site's current version.
    SiteVersion:
      type: object
      properties:
        name:
          type: string
          description: '"tenants/{tenant}/sites/{site}/versions/{version}".'
        version:
          readOnly: true
          type: string
        create_time:
          readOnly: true
          type: string
          format: date-time
        author:
          readOnly: true
          type: string
          description: |-
            The token that wrote it, "tokens/{token}". A tenant's token is told only of
            that tenant's tokens.
        config:
          readOnly: true
          allOf:
            - $ref: '#/components/schemas/SiteConfig'
        state:
          readOnly: true
          anyOf: [{$ref: '#/components/schemas/SiteVersion_State'}, {type: string}]
        serving:
          readOnly: true
          type: boolean
          description: It is the site's status.serving_version.
        rejection:
          readOnly: true
          allOf:
            - $ref: '#/components/schemas/Rejection'
          description: Set if the state is REJECTED.
        person:
          readOnly: true
          type: string
          description: The person of the author's token, if it has one. A tenant's token never gets it.
      description: One of the configurations that a site has had.
    SkippedRoute:
      type: object
      properties:
        index:
          type: integer
          description: Its place among the site's routes, from 0.
          format: int32
        reason:
          type: string
          description: The first of its conditions that does not hold, in words.
    StartReissueRequest:
      required:
        - per_hour
      type: object
      properties:
        per_hour:
          type: integer
          description: The most orders to place in an hour, from 1 to 1,000,000.
          format: int32
    Sticky:
      type: object
      properties:
        cookie:
          type: string
          description: The cookie's name. "shingle-origin" if unset.
        max_age:
          pattern: ^-?(?:0|[1-9][0-9]{0,11})(?:\.[0-9]{1,9})?s$
          type: string
          description: How long browsers keep it. Until they are closed if unset.
      description: A cookie that names a visitor's origin. It holds while that origin's weight is not 0.
    Tenant:
      type: object
      properties:
        name:
          type: string
          description: '"tenants/{tenant}".'
        uid:
          readOnly: true
          type: string
          description: Tells this tenant from any that had its name before.
        create_time:
          readOnly: true
          type: string
          format: date-time
        update_time:
          readOnly: true
          type: string
          format: date-time
        etag:
          type: string
          description: |-
            Opaque. Send it back in an update or delete to fail with ABORTED if the
            tenant has changed since.
        change_token:
          readOnly: true
          type: string
          description: Opaque. Names the latest write to the tenant, for WaitForChange.
        display_name:
          type: string
          description: A name for people, up to 256 bytes.
        metadata:
          type: object
          additionalProperties:
            type: string
          description: |-
            The platform's own notes: up to 64 entries, of 4,096 bytes in all. A
            tenant's token can read them, and cannot change them.
        site_count:
          readOnly: true
          type: integer
          description: How many sites the tenant has.
          format: int32
        domain_count:
          readOnly: true
          type: integer
          description: How many domains the tenant has, pending ones included.
          format: int32
        suspended:
          type: boolean
          description: |-
            The tenant's domains answer every request with suspended_status, and its
            tokens can read but not write. A tenant's token cannot change this.
        suspended_status:
          type: integer
          description: |-
            From 400 to 599. If unset, suspending the tenant sets it to 403. A tenant's
            token cannot change it.
          format: int32
        quota:
          allOf:
            - $ref: '#/components/schemas/Quota'
          description: |-
            The limits that the tenant has in place of the deployment's. A tenant's
            token cannot change them.
        effective_quota:
          readOnly: true
          allOf:
            - $ref: '#/components/schemas/Quota'
          description: 'Every limit: the tenant''s own, or else the deployment''s.'
        route_count:
          readOnly: true
          type: integer
          description: How many routes the current versions of its sites have in all.
          format: int32
        origin_count:
          readOnly: true
          type: integer
          description: How many distinct origins they have. Those with the same URLs count once.
          format: int32
        rule_bytes:
          readOnly: true
          type: integer
          description: The stored size of its policies and redirect lists, with those of its deleted domains.
          format: int32
        usage_alert:
          allOf:
            - $ref: '#/components/schemas/UsageAlert'
          description: When to record the event USAGE_ALERT. A tenant's token cannot change this.
        dns_label:
          readOnly: true
          type: string
          description: |-
            The 24 characters that stand for the tenant in its CNAME target and its TXT
            records. Keep it and delegation_uid in your own database, for RelabelTenant.
        delegation_uid:
          readOnly: true
          type: string
          description: |-
            The targets of the tenant's _acme-challenge records follow from this. It is the
            tenant's uid, unless it has been given another.
      description: A customer of the platform.
    Token:
      required:
        - role
      type: object
      properties:
        name:
          type: string
          description: '"tokens/{token}". Shingle chooses it.'
        role:
          anyOf: [{$ref: '#/components/schemas/Token_Role'}, {type: string}]
        tenant:
          type: string
          description: '"tenants/{tenant}", for the role TENANT and no other.'
        display_name:
          type: string
          description: A name for people, up to 256 bytes.
        create_time:
          readOnly: true
          type: string
          format: date-time
        expire_time:
          type: string
          description: |-
            When the token stops working; never, if unset. A token that a tenant's token
            creates expires no later than that one.
          format: date-time
        ttl:
          writeOnly: true
          pattern: ^-?(?:0|[1-9][0-9]{0,11})(?:\.[0-9]{1,9})?s$
          type: string
          description: Sets expire_time this far from now, in its place.
        secret:
          readOnly: true
          type: string
          description: What callers present. Only its hash is stored.
        creator:
          readOnly: true
          type: string
          description: |-
            "tokens/{token}", which created this one and may have been revoked since. To a
            tenant's token, "platform" stands for any token that is not its tenant's. Unset
            for one that was made straight in the store, or before creators were recorded.
        descendants:
          readOnly: true
          type: array
          items:
            type: string
          description: |-
            Only in the result of DeleteToken: the first 1,000 of the tokens that this one
            created, that those created, and so on.
        descendant_count:
          readOnly: true
          type: integer
          description: How many descendants there are in all.
          format: int32
        person:
          readOnly: true
          type: string
          description: |-
            Who got the token by signing in with OpenID Connect, usually as an email
            address. Unset for any other token, even one that a person's token created.
      description: A credential for the API.
    UndeleteDomainRequest:
      type: object
      properties:
        name:
          type: string
          description: Only a tenant's token may give "-" for the tenant.
        etag:
          type: string
          description: If set, restore only if the deleted domain has this etag.
        validate_only:
          type: boolean
          description: Check the request, and return its result without writing anything.
        site:
          type: string
          description: A site to serve it in place of what did, which may be gone.
        uid:
          type: string
          description: |-
            Chooses among several deleted domains of the name, which ListDomains shows. If
            unset, the one that GetDomain returns is restored.
    UnverifyDomainRequest:
      type: object
      properties:
        name:
          type: string
        etag:
          type: string
          description: If set, withdraw the proof only if the etag still matches.
        validate_only:
          type: boolean
          description: Check the request, and return its result without writing anything.
    Usage:
      type: object
      properties:
        start_time:
          type: string
          description: |-
            The period that they are for. Each end is rounded down to the minute, or to
            the hour or day where only those are still kept, and is never before the
            oldest day that is kept. A series widens it to whole steps.
          format: date-time
        end_time:
          type: string
          format: date-time
        complete:
          type: boolean
          description: The period is over and every Envoy has reported, so the figures will not change.
        waiting_for:
          type: array
          items:
            type: string
          description: |-
            Up to 20 of the Envoys and routers that keep a past period from being
            complete. A tenant's token never gets them.
        total:
          $ref: '#/components/schemas/Figures'
        series:
          type: array
          items:
            $ref: '#/components/schemas/UsageStep'
          description: In order, up to now.
        top:
          type: array
          items:
            $ref: '#/components/schemas/RankedUsage'
        next_page_token:
          type: string
          description: Set if the ranking goes on.
        rounded:
          type: boolean
          description: An end of the period is a minute or more from the one that was asked for.
      description: The figures of a period.
    UsageAlert:
      type: object
      properties:
        requests:
          type: string
        bytes_out:
          type: string
      description: |-
        Thresholds for a tenant's traffic in one month of UTC. Each gives one event a
        month, and limits nothing. Zero is none.
    UsageStep:
      type: object
      properties:
        start_time:
          type: string
          format: date-time
        figures:
          $ref: '#/components/schemas/Figures'
      description: One part of a series.
    ValueMatch:
      required:
        - name
      type: object
      properties:
        name:
          type: string
          description: Its name. That of a header ignores case.
        exact:
          type: string
          description: The value is this text.
        prefix:
          type: string
          description: The value starts with this text.
        regex:
          type: string
          description: The whole value matches this RE2 expression.
        present:
          type: boolean
          description: It is there, with any value, or if false it is not.
        negate:
          type: boolean
          description: Reverses exact, prefix or regex, taking a missing value as empty. Only for headers.
      description: A condition on a header or query parameter.
    WaitForChangeRequest:
      required:
        - change_token
      type: object
      properties:
        change_token:
          type: string
          description: The change_token of a tenant, site or domain.
        timeout:
          pattern: ^-?(?:0|[1-9][0-9]{0,11})(?:\.[0-9]{1,9})?s$
          type: string
          description: 'How long to wait: 30 seconds if unset, and at most 5 minutes.'
    WaitForChangeResponse:
      type: object
      properties: {}
    WatchEventsResponse:
      type: object
      properties:
        events:
          type: array
          items:
            $ref: '#/components/schemas/Event'
        cursor:
          type: string
          description: |-
            How far the stream has come, which may be well past its last event. Pass it
            as `after` to resume.
    Webhook:
      type: object
      properties:
        name:
          type: string
          description: '"tenants/{tenant}/webhooks/{webhook}". The tenant is "-" for the deployment''s.'
        uid:
          readOnly: true
          type: string
          description: Tells this webhook from any that had its name before.
        create_time:
          readOnly: true
          type: string
          format: date-time
        update_time:
          readOnly: true
          type: string
          format: date-time
        etag:
          type: string
          description: |-
            Opaque. Send it back in an update or delete to fail with ABORTED if the
            webhook has changed since.
        url:
          type: string
          description: |-
            An http or https URL of up to 300 bytes, at an address that an origin may have.
            Redirects are not followed.
        event_types:
          type: array
          items:
            type: string
          description: |-
            The types of message to send, such as "domain.went_live", or "domain.*" for all of
            one kind of resource. If empty, all are sent.
        disabled:
          type: boolean
          description: |-
            Send nothing for now. The events wait for as long as the log keeps them. A
            receiver that answers 410 sets this.
        metadata:
          type: object
          additionalProperties:
            type: string
          description: 'Its owner''s notes: up to 64 entries, of 4,096 bytes in all.'
        secret:
          readOnly: true
          type: string
          description: '"whsec_" and a key in base64. Only a create and a rotation return it.'
        previous_secret_expire_time:
          readOnly: true
          type: string
          description: Until when messages are also signed with the secret before.
          format: date-time
        state:
          readOnly: true
          anyOf: [{$ref: '#/components/schemas/Webhook_State'}, {type: string}]
        oldest_pending_time:
          readOnly: true
          type: string
          description: When the oldest event that is known to wait for delivery happened.
          format: date-time
        last_success_time:
          readOnly: true
          type: string
          format: date-time
        last_error:
          readOnly: true
          type: string
          description: Why the latest failure was one, while the state is FAILING.
      description: A URL that events are posted to, each as a WebhookMessage.
    WebhookAttempt:
      type: object
      properties:
        message_id:
          type: string
          description: The header webhook-id, which is the same in every attempt at one message.
        type:
          type: string
          description: The message's.
        resource:
          type: string
          description: The name of the resource that the message is about.
        attempt_time:
          type: string
          format: date-time
        duration:
          pattern: ^-?(?:0|[1-9][0-9]{0,11})(?:\.[0-9]{1,9})?s$
          type: string
        status_code:
          type: integer
          description: The response's, or 0 if there was none.
          format: int32
        error:
          type: string
          description: Why it failed. It is empty for a success.
        retry_time:
          type: string
          description: Set if the message is to be sent again. It may be sooner, if the receiver recovers.
          format: date-time
      description: One try to deliver a message.
    WebhookData:
      type: object
      properties:
        event:
          allOf:
            - $ref: '#/components/schemas/Event'
          description: Its resources are only the one that this message is about.
        tenant:
          $ref: '#/components/schemas/Tenant'
        site:
          $ref: '#/components/schemas/Site'
        domain:
          $ref: '#/components/schemas/Domain'
      description: What a WebhookMessage tells.
    WebhookMessage:
      type: object
      properties:
        type:
          type: string
          description: |-
            The kind of resource, a dot, and the event's action in lower case, such as
            "domain.went_live". More types may be added.
        timestamp:
          type: string
          description: When the event happened.
          format: date-time
        data:
          $ref: '#/components/schemas/WebhookData'
      description: The JSON body of a request to a webhook's URL. It is about one resource.
    WeightedOrigin:
      required:
        - origin
      type: object
      properties:
        origin:
          type: string
          description: The name of an origin.
        weight:
          type: integer
          description: From 0, which sends it nothing, to 1,000,000.
          format: int32
      description: One origin's share of a split.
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
      enum:
        - INVALID_FIELD
        - MALFORMED_REQUEST
        - TOKEN_MISSING
        - TOKEN_INVALID
        - TOKEN_EXPIRED
        - WRONG_TENANT
        - WRONG_ROLE
        - TENANT_SUSPENDED
        - NOT_FOUND
        - NO_SUCH_ROUTE
        - NO_SUCH_METHOD
        - ALREADY_EXISTS
        - NO_SUCH_SITE
        - IN_USE
        - AMBIGUOUS_TENANT
        - REDIRECT_LOOP
        - NO_GOOD_VERSION
        - CHANGE_UNREADABLE
        - CHANGE_REJECTED
        - USAGE_OFF
        - USAGE_UNAVAILABLE
        - CHECKS_OFF
        - SETUP_OFF
        - REQUESTS_WOULD_FAIL
        - NEVER_VERIFIED
        - MANAGED_BY_ANOTHER
        - CURSOR_EXPIRED
        - DELETE_UNFINISHED
        - STALE_ETAG
        - WRITE_CONFLICT
        - REQUEST_TOO_LARGE
        - LIMIT_REACHED
        - QUOTA_EXCEEDED
        - RATE_LIMITED
        - STORE_FULL
        - CHANGE_LAGGING
        - CANCELED
        - STORE_UNAVAILABLE
        - STORE_MISSING
        - STORE_LOCKED
        - CATALOG_BEHIND
        - SHUTTING_DOWN
        - INTERNAL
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
    Certificate_Source:
      type: string
      enum:
        - SOURCE_UNSPECIFIED
        - UPLOADED
        - LOCAL_CA
        - BORROWED
        - ACME
    ChangeStatus_State:
      type: string
      enum:
        - STATE_UNSPECIFIED
        - IN_EFFECT
        - PENDING
        - REJECTED
    DnsRecord_Purpose:
      type: string
      enum:
        - PURPOSE_UNSPECIFIED
        - TRAFFIC
        - OWNERSHIP
        - CERTIFICATE
    Problem_Code:
      type: string
      enum:
        - CODE_UNSPECIFIED
        - DNS_UNAVAILABLE
        - PROBE_UNAVAILABLE
        - PROOF_MISSING
        - PROOF_WRONG
        - NAME_IN_USE
        - VOUCHING_REQUIRED
        - FRESH_PROOF_REQUIRED
        - RECORD_MISSING
        - RECORD_WRONG
        - STRAY_AAAA
        - CDN_IN_FRONT
        - CDN_REDIRECT_LOOP
        - TARGET_UNRESOLVED
        - CAA_FORBIDS
        - DELEGATION_MISSING
        - DELEGATION_WRONG
        - AWAITING_ALLOWANCE
        - CA_REFUSED
        - CA_UNREACHABLE
        - VALIDATION_FAILED
        - ISSUING_PAUSED
        - NAME_NOT_ELIGIBLE
        - RENEWAL_FAILING
        - UPLOAD_EXPIRING
        - TENANT_SUSPENDED
        - ORIGIN_REFUSED
        - ORIGIN_TIMEOUT
        - ORIGIN_TLS
        - ORIGIN_DNS
        - ORIGIN_RESET
    Problem_Actor:
      type: string
      enum:
        - ACTOR_UNSPECIFIED
        - NOBODY
        - TENANT
        - OPERATOR
    Domain_State:
      type: string
      enum:
        - STATE_UNSPECIFIED
        - PENDING_VERIFICATION
        - PENDING_CERTIFICATE
        - ACTIVE
        - DELETED
    Domain_Proof:
      type: string
      enum:
        - PROOF_UNSPECIFIED
        - VOUCHED
        - OWN_WILDCARD
        - TXT_RECORD
        - CNAME_RECORD
        - MOVED
    SiteVersion_State:
      type: string
      enum:
        - STATE_UNSPECIFIED
        - GOOD
        - UNTRIED
        - REJECTED
    EntryResult_Outcome:
      type: string
      enum:
        - OUTCOME_UNSPECIFIED
        - CREATED
        - UPDATED
        - UNCHANGED
        - FAILED
    Finding_Topic:
      type: string
      enum:
        - TOPIC_UNSPECIFIED
        - ETCD
        - SHARDS
        - KEYS
        - MUTUAL_TLS
        - CERTIFICATES
        - REJECTIONS
        - ENVOYS
        - VERSIONS
        - DNS
    Finding_Code:
      type: string
      enum:
        - CODE_UNSPECIFIED
        - SOUND
        - NOT_CHECKED
        - ETCD_UNREACHABLE
        - ETCD_ALARM
        - ETCD_NEAR_QUOTA
        - ETCD_NOT_COMPACTED
        - ETCD_FRAGMENTED
        - ETCD_STATUS_DENIED
        - PARTITIONS_UNHELD
        - PARTITIONS_SHORT_OF_HOLDERS
        - SHARD_UNREACHABLE
        - SHARD_STALE
        - ROUTER_STALE
        - RECORDS_UNREADABLE
        - DISK_NEARLY_FULL
        - COPY_UNWRITABLE
        - COPY_DAMAGED
        - ROUTER_MISSING
        - KEY_MISSING
        - KEY_ROTATION_UNFINISHED
        - OWN_CERTIFICATE_EXPIRING
        - ENVOY_CERTIFICATE_EXPIRING
        - CERTIFICATES_EXPIRED
        - RENEWALS_OVERDUE
        - UPLOADS_EXPIRING
        - RENEWALS_FAILING
        - ISSUING_PAUSED
        - ISSUING_HELD_UP
        - ACME_ACCOUNT_REFUSED
        - CA_HELD_UP
        - CERTIFICATES_REVOKED
        - SITES_REJECTED
        - SITES_UNAVAILABLE
        - DOMAINS_REJECTED
        - NO_ENVOYS
        - ENVOY_REFUSED
        - ENVOY_UNTESTED
        - ENVOY_VERSIONS_MIXED
        - ENVOY_MISSING
        - FLEET_FULL
        - SHINGLE_VERSIONS_MIXED
        - RESOLVER_FAILING
    MissingProcess_Kind:
      type: string
      enum:
        - KIND_UNSPECIFIED
        - ROUTER
        - ENVOY
    Shard_State:
      type: string
      enum:
        - STATE_UNSPECIFIED
        - ACTIVE
        - LEAVING
        - AWAY
    Event_Action:
      type: string
      enum:
        - ACTION_UNSPECIFIED
        - CREATED
        - UPDATED
        - DELETED
        - UNDELETED
        - PURGED
        - MOVED_OUT
        - MOVED_IN
        - REJECTED
        - VERIFIED
        - TAKEN_OVER
        - CERTIFICATE_ISSUED
        - CERTIFICATE_FAILED
        - IMPORTED
        - KEYS_EXPORTED
        - UNVERIFIED
        - ORIGIN_FAILING
        - ORIGIN_RECOVERED
        - USAGE_ALERT
        - CERTIFICATE_REVOKED
        - WENT_LIVE
        - STOPPED_SERVING
        - PROBLEM_STARTED
        - PROBLEM_ENDED
        - CERTIFICATE_EXPIRING
        - DELIVERY_FAILED
    Explanation_Outcome:
      type: string
      enum:
        - OUTCOME_UNSPECIFIED
        - FORWARDED
        - REDIRECTED
        - RESPONDED
        - NO_ROUTE
        - BAD_PATH
        - SUSPENDED
        - NO_GOOD_VERSION
        - SHARED_SITE
        - CHALLENGE
        - NO_DOMAIN
        - PENDING_VERIFICATION
        - PENDING_CERTIFICATE
        - DELETED
        - CERTIFICATE_ONLY
        - DENIED
        - MAINTENANCE
        - BODY_TOO_LARGE
        - PASSWORD_REQUIRED
        - PREFLIGHT
    RevokeCertificatesRequest_Reason:
      type: string
      enum:
        - REASON_UNSPECIFIED
        - KEY_COMPROMISE
        - SUPERSEDED
        - CESSATION_OF_OPERATION
    Revocation_Outcome:
      type: string
      enum:
        - OUTCOME_UNSPECIFIED
        - REVOKED
        - SKIPPED
        - FAILED
    Token_Role:
      type: string
      enum:
        - ROLE_UNSPECIFIED
        - OPERATOR
        - PROVISIONER
        - TENANT
        - VIEWER
    Webhook_State:
      type: string
      enum:
        - STATE_UNSPECIFIED
        - HEALTHY
        - FAILING
        - DISABLED
    WatchEventsLine:
      type: object
      description: One line of a stream. It has a result, or if it is the last, an error.
      properties:
        result: {$ref: '#/components/schemas/WatchEventsResponse'}
        error: {$ref: '#/components/schemas/Status'}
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
tags:
  - name: ApplyService
    description: |-
      Keeps resources as a manager, such as a git repository, declares them.

      A resource has at most one manager: the one that created or adopted it. It loses
      that when it is deleted, or moved to another tenant. Each tenant's tokens have
      managers of their own, which the platform's tokens pay no heed to.
  - name: ChangeService
    description: Tells when writes have taken effect.
  - name: ClusterService
    description: |-
      Shows the deployment itself, as the shard that is asked sees it. For the
      operator only.
  - name: DomainService
    description: |-
      Manages tenants' hostnames.

      In a domain's name the hostname may be in any case, with a final dot, or in
      Unicode. Where an existing domain is named, the tenant may be "-". For a
      tenant's token that means its own; for others, the tenant that serves the
      hostname, or else the only one that claims it. Vouching, and a delete with
      allow_missing, need a pending claim's tenant to be named.
  - name: EventService
    description: |-
      Tells what has changed, in the order in which it did.

      The oldest events are trimmed. A cursor that events have been trimmed after, or
      that is from before a restore of the store, fails with OUT_OF_RANGE.
  - name: ExplainService
    description: Tells what a visitor's request would get.
  - name: IssuingService
    description: |-
      Steers the fleet's ordering of certificates by ACME. It is for the operator.
      What it sets is stored, so it can be set before any shard uses ACME.
  - name: RulesService
    description: |-
      Manages policies and redirect lists. Each belongs to a resource, and has its etag.
      It stays with a domain that is moved, or deleted and restored.
  - name: SetupService
    description: Gives out links to the page that walks a domain's owner through DNS.
  - name: SiteService
    description: Manages where requests go.
  - name: TenantService
    description: Manages the platform's customers.
  - name: TokenService
    description: |-
      Manages who may call the API. Every call carries a token's secret, as
      "authorization: Bearer SECRET".

      The operator manages all tokens, a provisioning token those of tenants, and a
      tenant's token those of its own tenant. A viewer reads those of tenants.
  - name: TransferService
    description: Brings tenants, sites and domains in, and takes them out, in bulk.
  - name: UsageService
    description: Tells what traffic tenants and their domains have had.
  - name: WebhookService
    description: |-
      Manages the URLs that events are posted to, by the Standard Webhooks specification.

      A webhook beneath "tenants/-" is the deployment's, and gets the events of every tenant.
      For a tenant's token, "-" means its own tenant. A tenant's token reaches only the webhooks
      that such a token created, and only the operator reaches the deployment's that it created.
security:
  - token: []
