// A GCC plugin for the build of a precompiled header, and for no other. GCC saves a header
// before it instantiates the templates that the header uses, so every file that includes it
// does that again. `#pragma kbench instantiate` has it done first, as Clang's
// -fpch-instantiate-templates does.
//
// These are GCC's own functions, declared here as its plugin headers are rarely installed.
// If one has changed, the plugin does not load and the header is made without it.
struct cpp_reader;
void instantiate_pending_templates(int retries);
void c_register_pragma(const char *space, const char *name, void (*handler)(cpp_reader *));

static void instantiate(cpp_reader *) { instantiate_pending_templates(0); }
static void add_pragma(void *, void *) { c_register_pragma("kbench", "instantiate", instantiate); }

extern "C" {
int get_named_event_id(const char *name, int insert);
void register_callback(const char *plugin, int event, void (*callback)(void *, void *), void *data);

int plugin_is_GPL_compatible;

int plugin_init(void *, void *) {
    register_callback("instantiate", get_named_event_id("PLUGIN_PRAGMAS", 0), add_pragma, nullptr);
    return 0;
}
}
