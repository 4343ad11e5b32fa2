#include "credstore/service.h"

#include "credstore/secret.h"

/* GitHub's tools check a token's prefix and its length of 40. */
#define GITHUB_SENTINEL "gho_sbxproxymanaged000000000000000000000"
_Static_assert(sizeof GITHUB_SENTINEL == 40 + 1, "the shape of a GitHub token");

#define SHARED SECRET_SHARED_SENTINEL
#define BEARER "Authorization", "Bearer " FORMAT_SLOT

static const struct service services[] = {
    {"anthropic",
     {"ANTHROPIC_API_KEY"},
     SHARED,
     {{"api.anthropic.com console.anthropic.com claude.ai", "x-api-key", FORMAT_SLOT}}},
    {"openai", {"OPENAI_API_KEY"}, SHARED, {{"api.openai.com openai.com", BEARER}}},
    {"github",
     {"GH_TOKEN", "GITHUB_TOKEN"},
     GITHUB_SENTINEL,
     {{"api.github.com uploads.github.com raw.githubusercontent.com", BEARER},
      {"github.com", "Authorization", .username = "x-access-token"}}},
    {"copilot",
     {"GH_TOKEN"},
     GITHUB_SENTINEL,
     {{"api.githubcopilot.com api.business.githubcopilot.com api.enterprise.githubcopilot.com "
       "api.individual.githubcopilot.com copilot.github.com",
       BEARER}}},
    {"google",
     {"GOOGLE_API_KEY", "GEMINI_API_KEY"},
     SHARED,
     {{"generativelanguage.googleapis.com aiplatform.googleapis.com vertexai.googleapis.com",
       "x-goog-api-key", FORMAT_SLOT}}},
    {"cursor",
     {"CURSOR_API_KEY"},
     SHARED,
     {{"api2.cursor.sh api3.cursor.sh repo42.cursor.sh cursor.com", BEARER}}},
    {"devin", {NULL}, SHARED, {{"api.devin.ai server.codeium.com", BEARER}}},
    {"droid",
     {"FACTORY_API_KEY"},
     SHARED,
     {{"api.factory.ai app.factory.ai relay.factory.ai", BEARER}}},
    {"groq", {"GROQ_API_KEY"}, SHARED, {{"api.groq.com", BEARER}}},
    {"mistral", {"MISTRAL_API_KEY"}, SHARED, {{"api.mistral.ai", BEARER}}},
    {"nebius",
     {"NEBIUS_API_KEY"},
     SHARED,
     {{"api.studio.nebius.com api.tokenfactory.nebius.com", BEARER}}},
    {"openrouter", {"OPENROUTER_API_KEY"}, SHARED, {{"openrouter.ai", BEARER}}},
    {"xai", {"XAI_API_KEY"}, SHARED, {{"api.x.ai", BEARER}}},
};

const struct service *service_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(services); i++) {
        if (strcmp(services[i].name, name) == 0)
            return &services[i];
    }
    return NULL;
}

size_t service_count(void)
{
    return COUNT_OF(services);
}

const struct service *service_at(size_t index)
{
    return &services[index];
}

const char *service_sentinel(const char *name)
{
    const struct service *service = service_find(name);
    return service ? service->sentinel : SECRET_SHARED_SENTINEL;
}
