#include "proxyd/control/approval.h"

#include <stdio.h>

#include "authorizer/methods.h"
#include "authorizer/snapshot.h"
#include "common/digest.h"
#include "proxyd/control/call.h"
#include "proxyd/control/sandbox.h"

enum {
    /* One byte more than a pattern holds, so that a path that was cut can never become a rule. */
    KEPT_PATH = PATH_PATTERN_LIMIT + 1,
    IDENTITY_SIZE = UUID_SIZE + DESTINATION_TEXT_SIZE + APPROVAL_METHODS_SIZE + KEPT_PATH + 1,
};

bool approval_can_lift(const struct generation *generation, const struct verdict *verdict)
{
    if (verdict->allowed)
        return false;
    return verdict->kind == DENY_APPROVAL ||
           (verdict->kind == DENY_IMPLICIT && !snapshot_is_governed(generation->snapshot));
}

/* A list that does not fit ends in `*`, which no rule accepts as a method. */
static struct slice join_methods(const struct http_question *request,
                                 char out[APPROVAL_METHODS_SIZE])
{
    struct methods methods = {0};
    size_t length = 0;
    if (methods_collect(request, &methods))
        methods = (struct methods){.items = {request->method}, .count = 1};
    for (size_t i = 0; i < methods.count && length < APPROVAL_METHODS_SIZE; i++)
        length += (size_t)snprintf(out + length, APPROVAL_METHODS_SIZE - length, "%s%.*s",
                                   i ? "," : "", SLICE_ARG(methods.items[i]));
    if (length >= APPROVAL_METHODS_SIZE) {
        length = APPROVAL_METHODS_SIZE - 1;
        out[length - 1] = '*';
    }
    return (struct slice){out, length};
}

/* The query is left out, since it may hold a credential. */
static struct slice path_of(const struct http_question *request)
{
    struct slice path;
    struct slice query;
    slice_cut(request->target, '?', &path, &query);
    return path.len ? slice_head(path, KEPT_PATH) : SLICE("/");
}

static bool assign_id(struct approval *approval)
{
    static const char digits[] = "0123456789abcdef";
    char identity[IDENTITY_SIZE];
    uint8_t digest[SHA256_DIGEST_LENGTH];
    int length = snprintf(identity, sizeof identity, "%s %.*s %.*s %.*s", approval->sandbox_uid,
                          SLICE_ARG(approval->target), SLICE_ARG(approval->methods),
                          SLICE_ARG(approval->path));
    if (!digest_sha256((struct slice){identity, (size_t)length}, digest))
        return false;
    for (size_t i = 0; i < APPROVAL_ID_SIZE - 1; i++)
        approval->id[i] = digits[digest[i] & 0xf];
    approval->id[APPROVAL_ID_SIZE - 1] = '\0';
    return true;
}

bool approval_from_ruling(const struct ruling *ruling, struct approval_draft *draft)
{
    const struct destination *destination = ruling->destination;
    if (!ruling->sandbox || !destination || !ruling->generation ||
        !approval_can_lift(ruling->generation, &ruling->verdict))
        return false;
    const struct sandbox *sandbox = sandbox_find(ruling->generation->sandboxes, ruling->sandbox);
    if (!sandbox)
        return false;
    draft->approval = (struct approval){
        .sandbox_uid = sandbox->uid,
        .target = destination->port ? destination_format(destination, draft->target)
                                    : host_text(&destination->host),
        .lookup = destination->port == 0,
        .gated = ruling->verdict.kind == DENY_APPROVAL,
    };
    if (ruling->request) {
        draft->approval.methods = join_methods(ruling->request, draft->methods);
        draft->approval.path = path_of(ruling->request);
    }
    return assign_id(&draft->approval);
}

bool approval_destination(const struct approval *approval, uint16_t lookup_port,
                          struct destination *destination, struct error *err)
{
    return destination_parse(approval->target, lookup_port, destination, err);
}

static struct verdict enforced(struct verdict verdict)
{
    verdict.allowed &= !verdict.observed;
    return verdict;
}

struct verdict approval_judge(const struct approval *approval, const struct generation *generation,
                              const struct question *question)
{
    struct verdict verdict = enforced(authorize_connection(generation->snapshot, question));
    struct http_question request = {.target = approval->path};
    struct slice rest = approval->methods;
    while (verdict.allowed && rest.len && slice_next(&rest, ',', &request.method))
        verdict = enforced(authorize_request(generation->snapshot, question, &request));
    return verdict;
}

json_t *approval_methods(const struct approval *approval)
{
    json_auto_t *list = JSON_PACK("[o]", json_text(approval->methods));
    return split_at_commas(list);
}

json_t *approval_describe(const struct approval *approval, const char *sandbox)
{
    const char *type = approval->methods.len ? "http" : "network";
    json_t *entry =
        JSON_PACK("{s:s, s:s, s:s, s:o, s:s, s:o}", "id", approval->id, "sandbox", sandbox, "type",
                  approval->lookup ? "dns" : type, "target", json_text(approval->target),
                  "deny_kind", deny_kind_name(approval->gated ? DENY_APPROVAL : DENY_IMPLICIT),
                  "created_at", json_timestamp(approval->created_at));
    if (approval->methods.len) {
        json_put(entry, "methods", approval_methods(approval));
        json_put(entry, "path", json_text(approval->path));
    }
    return entry;
}
