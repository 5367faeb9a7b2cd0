// Two "npu" cards for Paddle that are really host memory. They have no kernels, so Paddle computes on the
// CPU, while every tensor has a place that is not the CPU.
#include <cstdlib>
#include <cstring>

#include "paddle/phi/backends/device_ext.h"

static int current = 0;

extern "C" void InitPlugin(CustomRuntimeParams* params) {
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(params);
  params->device_type = const_cast<char*>("npu");
  params->sub_device_type = const_cast<char*>("stand-in");
  C_DeviceInterface& api = *params->interface;
  std::memset(&api, 0, sizeof api);

  auto nothing = [](auto...) { return C_SUCCESS; };
  api.initialize = api.finalize = nothing;
  api.init_device = api.deinit_device = api.synchronize_device = nothing;
  api.destroy_stream = api.synchronize_stream = nothing;
  api.destroy_event = api.synchronize_event = nothing;
  api.record_event = api.stream_wait_event = nothing;
  api.set_device = [](C_Device device) { current = device->id; return C_SUCCESS; };
  api.get_device = [](C_Device device) { device->id = current; return C_SUCCESS; };
  api.create_stream = [](C_Device, C_Stream* stream) { *stream = C_Stream(&current); return C_SUCCESS; };
  api.create_event = [](C_Device, C_Event* event) { *event = C_Event(&current); return C_SUCCESS; };

  api.device_memory_allocate = api.host_memory_allocate = [](C_Device, void** to, size_t size) {
    return (*to = std::malloc(size)) ? C_SUCCESS : C_FAILED;
  };
  api.device_memory_deallocate = api.host_memory_deallocate = [](C_Device, void* from, size_t) {
    std::free(from);
    return C_SUCCESS;
  };
  api.memory_copy_h2d = api.memory_copy_d2h = api.memory_copy_d2d =
      [](C_Device, void* to, const void* from, size_t size) { std::memmove(to, from, size); return C_SUCCESS; };

  api.get_device_count = [](size_t* count) { *count = 2; return C_SUCCESS; };
  api.get_device_list = [](size_t* ids) { ids[0] = 0; ids[1] = 1; return C_SUCCESS; };
  api.device_min_chunk_size = [](C_Device, size_t* size) { *size = 512; return C_SUCCESS; };
  api.device_memory_stats = [](C_Device, size_t* total, size_t* free) {
    *total = *free = size_t(1) << 31;
    return C_SUCCESS;
  };
}
