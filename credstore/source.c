#include "credstore/source.h"

#include "credstore/value.h"

enum {
    ARN_REGION = 3, /* arn:PARTITION:secretsmanager:REGION:ACCOUNT:secret:NAME */
};

/* Stand-ins among a program's arguments, known by their address. */
static const char the_text[] = "TEXT", the_region[] = "REGION";

static const struct program {
    enum source_kind kind;
    struct slice prefix;
    const char *name;
    const char *arguments[12];
    struct slice nothing; /* what it prints when there is no text to give */
} programs[] = {
    {SOURCE_COMMAND, SLICE_INIT(""), "its command", {"/bin/sh", "-c", "--", the_text}},
    {SOURCE_REFERENCE, SLICE_INIT("op://"), "`op`", {"op", "read", "--no-newline", the_text}},
    {SOURCE_REFERENCE,
     SLICE_INIT("arn:"),
     "`aws`",
     {"aws", "secretsmanager", "get-secret-value", "--secret-id", the_text, "--region", the_region,
      "--query", "SecretString", "--output", "text"},
     SLICE_INIT("None")},
};

static const struct program *program_of(const struct source *source)
{
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        if (programs[i].kind == source->kind && slice_starts_with(source->text, programs[i].prefix))
            return &programs[i];
    }
    return NULL;
}

static struct slice region_of(struct slice arn)
{
    struct slice part = {0};
    for (size_t i = 0; i <= ARN_REGION; i++)
        slice_cut(arn, ':', &part, &arn);
    return part;
}

bool source_arguments(const struct source *source, struct buf *out)
{
    const struct program *program = program_of(source);
    if (!program)
        return false;
    for (const char *const *word = program->arguments; *word; word++) {
        buf_append(out, *word == the_text     ? source->text
                        : *word == the_region ? region_of(source->text)
                                              : slice_of(*word));
        buf_append_byte(out, '\0');
    }
    return true;
}

const char *source_program_name(const struct source *source)
{
    const struct program *program = program_of(source);
    return program ? program->name : "its reference";
}

bool source_read_output(const struct source *source, struct slice output, struct slice *value,
                        struct error *err)
{
    const struct program *program = program_of(source);
    *value = slice_trim(output);
    if (!value->len || (program && slice_equal(*value, program->nothing)))
        return FAIL_INVALID(err, "gave no value; it must print the credential as text");
    if (value->len > SECRET_VALUE_LIMIT)
        return FAIL_INVALID(err, "printed too much; it must print only the credential");
    if (secret_has_control(*value))
        return FAIL_INVALID(err, "printed several lines or a control character; it must print "
                                 "only the credential");
    return true;
}
