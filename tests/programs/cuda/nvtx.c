// NVTX through NVIDIA's own headers, in a program that never starts CUDA.
#include <nvtx3/nvToolsExtPayload.h>
#include <stddef.h>

#include "program.h"

#define TYPE(name) NVTX_PAYLOAD_ENTRY_TYPE_##name
#define MESSAGE NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE
#define PAYLOAD(schema, value) &(nvtxPayloadData_t){schema, sizeof(value), &(value)}, 1
#define REGISTER(domain, name, id, ...)                                                    \
    register_schema(domain, name, id, (nvtxPayloadSchemaEntry_t[]){__VA_ARGS__},           \
                    COUNT(((nvtxPayloadSchemaEntry_t[]){__VA_ARGS__})))

// The mask has the name, the type, the entries and their number, and the id if there is one.
static uint64_t register_schema(nvtxDomainHandle_t domain, const char *name, uint64_t id,
                                const nvtxPayloadSchemaEntry_t *entries, size_t count) {
    nvtxPayloadSchemaAttr_t schema = {.fieldMask = 1 << 1 | 1 << 2 | 1 << 4 | 1 << 5 | !!id << 8, .name = name,
                                      .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = entries,
                                      .numEntries = count, .schemaId = id};
    uint64_t given = nvtxPayloadSchemaRegister(domain, &schema);
    REQUIRE(id ? given == id : given >= 1ull << 32);
    return given;
}

static nvtxEventAttributes_t named(nvtxDomainHandle_t domain, const char *name) {
    return (nvtxEventAttributes_t){.version = NVTX_VERSION, .size = sizeof(nvtxEventAttributes_t),
                                   .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                   .message.registered = nvtxDomainRegisterStringA(domain, name)};
}

static nvtxEventAttributes_t with_payloads(nvtxEventAttributes_t event, const nvtxPayloadData_t *first, int count) {
    event.payloadType = NVTX_PAYLOAD_TYPE_EXT, event.payload.ullValue = (uintptr_t)first, event.reserved0 = count;
    return event;
}

// NCCL learns the payload of an init range only at its end, and has that of a collective at once.
static void as_nccl_does(void) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
    uint64_t hash = 1, schema = REGISTER(domain, NULL, (1 << 24) + 11, {0, TYPE(UINT64), "hash"});
    nvtxEventAttributes_t init = named(domain, "ncclCommInitRankConfig");
    nvtxDomainRangePushEx(domain, &init);
    REQUIRE(nvtxRangePopPayload(domain, PAYLOAD(schema, hash)) == 0);
    nvtxEventAttributes_t collective = with_payloads(named(domain, "ncclAllReduce"), PAYLOAD(schema, hash));
    nvtxDomainRangePushEx(domain, &collective);
    nvtxDomainRangePop(domain);
}

static void payloads(ARGS) {
    as_nccl_does();
    nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
    REQUIRE(nvtxDomainIsEnabled(domain));

    // This schema leaves the offsets to the tool, and its text fills its field, with no terminator.
    struct { char flag; double residual; short turn; char text[6]; char after; } in_line = {1, 2, 3, "inline", '!'};
    uint64_t schema = REGISTER(domain, NULL, 0, {0, TYPE(CHAR)}, {0, TYPE(DOUBLE)}, {0, TYPE(SHORT)},
                               {MESSAGE, TYPE(CSTRING), .arrayOrUnionDetail = 6}, {0, TYPE(CHAR)});
    nvtxRangePushPayload(domain, PAYLOAD(schema, in_line));
    nvtxDomainRangePop(domain);

    struct pointing { int turn; const char *text; } pointing = {1, "pointed to"};
    schema = REGISTER(domain, NULL, 0, {0, TYPE(INT)},
                      {MESSAGE | NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY | NVTX_PAYLOAD_ENTRY_FLAG_POINTER,
                       TYPE(CSTRING), .offset = offsetof(struct pointing, text)});
    nvtxRangeEndPayload(domain, nvtxRangeStartPayload(domain, PAYLOAD(schema, pointing)), NULL, 0);

    nvtxStringHandle_t handle = nvtxDomainRegisterStringA(domain, "registered");
    uint64_t by_handle = REGISTER(domain, NULL, 0, {MESSAGE, TYPE(NVTX_REGISTERED_STRING_HANDLE)});
    nvtxMarkPayload(domain, PAYLOAD(by_handle, handle));

    nvtxEventAttributes_t nameless = {.version = NVTX_VERSION, .size = sizeof nameless};
    pointing.text = "in attributes";
    nameless = with_payloads(nameless, PAYLOAD(schema, pointing));
    nvtxDomainMarkEx(domain, &nameless);

    schema = REGISTER(domain, "Step", 0, {0, TYPE(INT)});
    nvtxRangePushPayload(domain, PAYLOAD(schema, pointing.turn));
    nvtxRangePopPayload(domain, NULL, 0);
}

static void depths(ARGS) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
    nvtxEventAttributes_t sweep = named(domain, "sweep");
    for (int i = 0; i < 2; i++) say("pushed", nvtxRangePushA("step"));
    for (int i = 0; i < 2; i++) say("pushed", nvtxDomainRangePushEx(domain, &sweep));
    say("pushed", nvtxRangePushA("step"));
    for (int i = 0; i < 3; i++) say("popped", nvtxDomainRangePop(domain));
    say("popped", nvtxRangePop());
}

CASES(CASE(payloads), CASE(depths))
