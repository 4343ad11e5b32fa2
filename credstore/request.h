/* Checking what `secret set` and `secret set-custom` ask for, as far as that needs no store. No
 * message quotes a value, a command or a reference. */
#pragma once

#include "credstore/secret.h"
#include "rules/host.h"

struct secret_request {
    struct secret_terms terms; /* a placeholder is still a template, or NULL */
    struct slice payload;
    struct buf hosts; /* owns terms.hosts */
    char registry[DESTINATION_TEXT_SIZE];
    bool keeps_mode; /* none was given, so a service's key keeps that of the one it replaces */
    bool force;      /* the service's name is meant, although it looks like a mistake */
};

/* Each fills a zeroed request, which borrows from `json`. Free `hosts` whatever the result. The
 * second reads a service's key, or with "registry" a registry's login. */
MUST_CHECK bool secret_request_read_custom(const json_t *json, struct secret_request *request,
                                           struct error *err);
MUST_CHECK bool secret_request_read_named(const json_t *json, struct secret_request *request,
                                          struct error *err);

/* The name under which the login of that registry is stored. */
MUST_CHECK bool secret_registry_name(const char *typed, char name[DESTINATION_TEXT_SIZE],
                                     struct error *err);

MUST_CHECK bool secret_service_name_check(const char *name, struct error *err);

/* Appends the template, or the default for NULL, with each {rand} filled in. */
void placeholder_generate(struct buf *out, const char *template);
bool placeholder_fits_template(const char *placeholder, const char *template);
