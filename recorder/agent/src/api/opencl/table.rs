//! Every OpenCL function that we intercept. This one table makes the wrappers, the exports and
//! the names in the trace.
//!
//! A row reads: `name(arguments, type of the first) -> result, role, hook`.
//! A core function's row begins with its slot in the loader's dispatch table; the slots that are
//! left out are those of Direct3D. Numbers inside a hook are the positions of arguments.
//!
//! `function` expands the rows into names and numbers, which every file may use. `hooks` expands
//! them again into what runs at each call, and so only it depends on the files that the hooks are
//! in.

macro_rules! with_rows { ($expand:ident) => { $expand! {
    core {
          0 clGetPlatformIDs(3, Platform) -> Status, Query;
          1 clGetPlatformInfo(5, Platform) -> Status, Query;
          2 clGetDeviceIDs(5, Platform) -> Status, Query;
          3 clGetDeviceInfo(5, Device) -> Status, Query;
          4 clCreateContext(6, Platform) -> Handle, Other, After(objects::context_created);
          5 clCreateContextFromType(5, Platform) -> Handle, Query, After(objects::context_created);
          6 clRetainContext(1, Context) -> Status, Other;
          7 clReleaseContext(1, Context) -> Status, Other, Before(waits::before_context_release);
          8 clGetContextInfo(5, Context) -> Status, Query, Before(waits::before_context_query);
          9 clCreateCommandQueue(4, Context) -> Handle, Other, Around(queues::create);
         10 clRetainCommandQueue(1, Queue) -> Status, Other;
         11 clReleaseCommandQueue(1, Queue) -> Status, Other, Before(waits::before_queue_release);
         12 clGetCommandQueueInfo(5, Queue) -> Status, Query, Around(waits::query_queue);
         13 clSetCommandQueueProperty(4, Queue) -> Status, Other, Around(queues::set_property);
         14 clCreateBuffer(5, Context) -> Handle, Allocate, Around(allocations::create_buffer::<2>);
         15 clCreateImage2D(8, Context) -> Handle, Allocate, Around(allocations::create_image::<0>);
         16 clCreateImage3D(10, Context) -> Handle, Allocate, Around(allocations::create_image::<0>);
         17 clRetainMemObject(1, Memory) -> Status, Other, After(allocations::retained);
         18 clReleaseMemObject(1, Memory) -> Status, Free, Around(allocations::release);
         19 clGetSupportedImageFormats(6, Context) -> Status, Query;
         20 clGetMemObjectInfo(5, Memory) -> Status, Query;
         21 clGetImageInfo(5, Memory) -> Status, Query;
         22 clCreateSampler(5, Context) -> Handle, Other;
         23 clRetainSampler(1, Sampler) -> Status, Other;
         24 clReleaseSampler(1, Sampler) -> Status, Other;
         25 clGetSamplerInfo(5, Sampler) -> Status, Query;
         26 clCreateProgramWithSource(5, Context) -> Handle, Compile, After(kernels::source_loaded);
         27 clCreateProgramWithBinary(7, Context) -> Handle, Compile, After(kernels::binary_loaded);
         28 clRetainProgram(1, Program) -> Status, Other;
         29 clReleaseProgram(1, Program) -> Status, Other;
         30 clBuildProgram(6, Program) -> Status, Build, Before(kernels::building);
         31 clUnloadCompiler(0, Platform) -> Status, Other;
         32 clGetProgramInfo(5, Program) -> Status, Query;
         33 clGetProgramBuildInfo(6, Program) -> Status, Query;
         34 clCreateKernel(3, Program) -> Handle, Other, After(kernels::created);
         35 clCreateKernelsInProgram(4, Program) -> Status, Other, Around(create_kernels);
         36 clRetainKernel(1, Kernel) -> Status, Other;
         37 clReleaseKernel(1, Kernel) -> Status, Other;
         38 clSetKernelArg(4, Kernel) -> Status, Other;
         39 clGetKernelInfo(5, Kernel) -> Status, Query;
         40 clGetKernelWorkGroupInfo(6, Kernel) -> Status, Query;
         41 clWaitForEvents(2, Events) -> Status, Wait, After(waits::after_wait);
         42 clGetEventInfo(5, Event) -> Status, Query, Around(waits::query_event);
         43 clRetainEvent(1, Event) -> Status, Other;
         44 clReleaseEvent(1, Event) -> Status, Other;
         45 clGetEventProfilingInfo(5, Event) -> Status, Query, Around(queues::query_profiling);
         46 clFlush(1, Queue) -> Status, Work;
         47 clFinish(1, Queue) -> Status, Wait, After(waits::after_finish);
         48 clEnqueueReadBuffer(9, Queue) -> Status, Copy, MayBlock(2, Moves(DeviceToHost, Bytes(4)));
         49 clEnqueueWriteBuffer(9, Queue) -> Status, Copy, MayBlock(2, Moves(HostToDevice, Bytes(4)));
         50 clEnqueueCopyBuffer(9, Queue) -> Status, Copy, Enqueue(Moves(DeviceToDevice, Bytes(5)));
         51 clEnqueueReadImage(11, Queue) -> Status, Copy, MayBlock(2, Moves(DeviceToHost, Pixels(1, 4)));
         52 clEnqueueWriteImage(11, Queue) -> Status, Copy, MayBlock(2, Moves(HostToDevice, Pixels(1, 4)));
         53 clEnqueueCopyImage(9, Queue) -> Status, Copy, Enqueue(Moves(DeviceToDevice, Pixels(1, 5)));
         54 clEnqueueCopyImageToBuffer(9, Queue) -> Status, Copy, Enqueue(Moves(DeviceToDevice, Pixels(1, 4)));
         55 clEnqueueCopyBufferToImage(9, Queue) -> Status, Copy, Enqueue(Moves(DeviceToDevice, Pixels(2, 5)));
         56 clEnqueueMapBuffer(10, Queue) -> Handle, Copy, MayBlock(2, Maps(Bytes(5)));
         57 clEnqueueMapImage(12, Queue) -> Handle, Copy, MayBlock(2, Maps(Pixels(1, 5)));
         58 clEnqueueUnmapMemObject(6, Queue) -> Status, Copy, Enqueue(Unmaps(2));
         59 clEnqueueNDRangeKernel(9, Queue) -> Status, Launch, Enqueue(Range);
         60 clEnqueueTask(5, Queue) -> Status, Launch, Enqueue(Task);
         61 clEnqueueNativeKernel(10, Queue) -> Status, Launch, Enqueue(Moves(WorkKind::Kernel, Unknown));
         62 clEnqueueMarker(2, Queue) -> Status, Work;
         63 clEnqueueWaitForEvents(3, Queue) -> Status, Work, After(waits::after_marker);
         64 clEnqueueBarrier(1, Queue) -> Status, Work;
         65 clGetExtensionFunctionAddress(1, Platform) -> Nothing, Query, After(thunks::wrap_extension);
         66 clCreateFromGLBuffer(4, Context) -> Handle, Other;
         67 clCreateFromGLTexture2D(6, Context) -> Handle, Other;
         68 clCreateFromGLTexture3D(6, Context) -> Handle, Other;
         69 clCreateFromGLRenderbuffer(4, Context) -> Handle, Other;
         70 clGetGLObjectInfo(3, Memory) -> Status, Query;
         71 clGetGLTextureInfo(5, Memory) -> Status, Query;
         72 clEnqueueAcquireGLObjects(6, Queue) -> Status, Copy, Enqueue(Moves(OtherTransfer, Unknown));
         73 clEnqueueReleaseGLObjects(6, Queue) -> Status, Copy, Enqueue(Moves(OtherTransfer, Unknown));
         74 clGetGLContextInfoKHR(5, Platform) -> Status, Query;
         81 clSetEventCallback(4, Event) -> Status, Other;
         82 clCreateSubBuffer(5, Memory) -> Handle, Work, After(allocations::sub_buffer_created);
         83 clSetMemObjectDestructorCallback(3, Memory) -> Status, Other;
         84 clCreateUserEvent(2, Context) -> Handle, Other;
         85 clSetUserEventStatus(2, Event) -> Status, Other;
         86 clEnqueueReadBufferRect(14, Queue) -> Status, Copy, MayBlock(2, Moves(DeviceToHost, Region(5)));
         87 clEnqueueWriteBufferRect(14, Queue) -> Status, Copy, MayBlock(2, Moves(HostToDevice, Region(5)));
         88 clEnqueueCopyBufferRect(13, Queue) -> Status, Copy, Enqueue(Moves(DeviceToDevice, Region(5)));
         89 clCreateSubDevicesEXT(5, Device) -> Status, Other, Around(devices::partition);
         90 clRetainDeviceEXT(1, Device) -> Status, Other;
         91 clReleaseDeviceEXT(1, Device) -> Status, Other;
         92 clCreateEventFromGLsyncKHR(3, Context) -> Handle, Other;
         93 clCreateSubDevices(5, Device) -> Status, Other, Around(devices::partition);
         94 clRetainDevice(1, Device) -> Status, Other;
         95 clReleaseDevice(1, Device) -> Status, Other;
         96 clCreateImage(6, Context) -> Handle, Allocate, Around(allocations::create_image::<3>);
         97 clCreateProgramWithBuiltInKernels(5, Context) -> Handle, Compile, After(kernels::built_ins_loaded);
         98 clCompileProgram(9, Program) -> Status, Compile, Before(kernels::building);
         99 clLinkProgram(9, Context) -> Handle, Build, After(kernels::linked);
        100 clUnloadPlatformCompiler(1, Platform) -> Status, Other;
        101 clGetKernelArgInfo(6, Kernel) -> Status, Query;
        102 clEnqueueFillBuffer(9, Queue) -> Status, Copy, Enqueue(Moves(Fill, Bytes(5)));
        103 clEnqueueFillImage(8, Queue) -> Status, Copy, Enqueue(Moves(Fill, Pixels(1, 4)));
        104 clEnqueueMigrateMemObjects(7, Queue) -> Status, Copy, Enqueue(Moves(OtherTransfer, Objects(1, 2)));
        105 clEnqueueMarkerWithWaitList(4, Queue) -> Status, Work, After(waits::after_marker);
        106 clEnqueueBarrierWithWaitList(4, Queue) -> Status, Work, After(waits::after_marker);
        107 clGetExtensionFunctionAddressForPlatform(2, Platform) -> Nothing, Query, After(thunks::wrap_extension);
        108 clCreateFromGLTexture(6, Context) -> Handle, Other;
        119 clCreateFromEGLImageKHR(6, Context) -> Handle, Other;
        120 clEnqueueAcquireEGLObjectsKHR(6, Queue) -> Status, Copy, Enqueue(Moves(OtherTransfer, Unknown));
        121 clEnqueueReleaseEGLObjectsKHR(6, Queue) -> Status, Copy, Enqueue(Moves(OtherTransfer, Unknown));
        122 clCreateEventFromEGLSyncKHR(4, Context) -> Handle, Other;
        123 clCreateCommandQueueWithProperties(4, Context) -> Handle, Other, Around(queues::create_with_properties);
        124 clCreatePipe(6, Context) -> Handle, Work, Around(allocations::create_pipe);
        125 clGetPipeInfo(5, Memory) -> Status, Query;
        126 clSVMAlloc(4, Context) -> Pointer, Allocate, Around(allocations::allocate_svm);
        127 clSVMFree(2, Context) -> Nothing, Free, Around(allocations::free_pointer);
        128 clEnqueueSVMFree(8, Queue) -> Status, Work, Around(allocations::enqueue_free);
        129 clEnqueueSVMMemcpy(8, Queue) -> Status, Copy, MayBlock(1, CopiesPointers);
        130 clEnqueueSVMMemFill(8, Queue) -> Status, Copy, Enqueue(Moves(Fill, Bytes(4)));
        131 clEnqueueSVMMap(8, Queue) -> Status, Copy, MayBlock(1, MapsAt(3, Bytes(4)));
        132 clEnqueueSVMUnmap(5, Queue) -> Status, Copy, Enqueue(Unmaps(1));
        133 clCreateSamplerWithProperties(3, Context) -> Handle, Other;
        134 clSetKernelArgSVMPointer(3, Kernel) -> Status, Other;
        135 clSetKernelExecInfo(4, Kernel) -> Status, Other;
        136 clGetKernelSubGroupInfoKHR(8, Kernel) -> Status, Query;
        137 clCloneKernel(2, Kernel) -> Handle, Other, After(kernels::created);
        138 clCreateProgramWithIL(4, Context) -> Handle, Compile, After(kernels::il_loaded);
        139 clEnqueueSVMMigrateMem(8, Queue) -> Status, Copy, Enqueue(Moves(OtherTransfer, Unknown));
        140 clGetDeviceAndHostTimer(3, Device) -> Status, Query;
        141 clGetHostTimer(2, Device) -> Status, Query;
        142 clGetKernelSubGroupInfo(8, Kernel) -> Status, Query;
        143 clSetDefaultDeviceCommandQueue(3, Context) -> Status, Other;
        144 clSetProgramReleaseCallback(3, Program) -> Status, Other;
        145 clSetProgramSpecializationConstant(4, Program) -> Status, Other;
        146 clCreateBufferWithProperties(6, Context) -> Handle, Allocate, Around(allocations::create_buffer::<3>);
        147 clCreateImageWithProperties(7, Context) -> Handle, Allocate, Around(allocations::create_image::<4>);
        148 clSetContextDestructorCallback(3, Context) -> Status, Other;
        149 clGetKernelSuggestedLocalWorkSize(6, Queue) -> Status, Query;
    }

    // Early drafts of `cl_khr_command_buffer` have fewer arguments. Passing on a word that the
    // caller did not set, and that the driver does not read, is harmless.
    extensions {
        clHostMemAllocINTEL(5, Context) -> Handle, Allocate;
        clDeviceMemAllocINTEL(6, Context) -> Handle, Allocate, Around(allocations::allocate_device_usm);
        clSharedMemAllocINTEL(6, Context) -> Handle, Allocate, Around(allocations::allocate_shared_usm);
        clMemFreeINTEL(2, Context) -> Status, Free, Around(allocations::free_pointer);
        clMemBlockingFreeINTEL(2, Context) -> Status, Free, Around(allocations::free_pointer);
        clGetMemAllocInfoINTEL(6, Context) -> Status, Query;
        clSetKernelArgMemPointerINTEL(3, Kernel) -> Status, Other;
        clSetKernelArgDevicePointerEXT(3, Kernel) -> Status, Other;
        clSetKernelArgSVMPointerARM(3, Kernel) -> Status, Other;
        clSetKernelExecInfoARM(4, Kernel) -> Status, Other;
        clEnqueueMemcpyINTEL(8, Queue) -> Status, Copy, MayBlock(1, CopiesPointers);
        clEnqueueMemFillINTEL(8, Queue) -> Status, Copy, Enqueue(Moves(Fill, Bytes(4)));
        clEnqueueMemsetINTEL(7, Queue) -> Status, Copy, Enqueue(Moves(Fill, Bytes(3)));
        clEnqueueMigrateMemINTEL(7, Queue) -> Status, Copy, Enqueue(Moves(OtherTransfer, Bytes(2)));
        clEnqueueMemAdviseINTEL(7, Queue) -> Status, Work, Enqueue(Moves(Marker, Unknown));
        clEnqueueNDCountKernelINTEL(9, Queue) -> Status, Launch, Enqueue(Groups);
        clGetDeviceGlobalVariablePointerINTEL(5, Device) -> Status, Query;
        clGetKernelSuggestedLocalWorkSizeINTEL(6, Queue) -> Status, Query;
        clCreateBufferWithPropertiesINTEL(6, Context) -> Handle, Allocate, Around(allocations::create_buffer::<3>);
        clGetKernelSuggestedLocalWorkSizeKHR(6, Queue) -> Status, Query;
        clCreateCommandQueueWithPropertiesKHR(4, Context) -> Handle, Other, Around(queues::create_with_properties);
        clCreateProgramWithILKHR(4, Context) -> Handle, Compile, After(kernels::il_loaded);
        clEnqueueMigrateMemObjectEXT(7, Queue) -> Status, Copy, Enqueue(Moves(OtherTransfer, Objects(1, 2)));
        clEnqueueAcquireExternalMemObjectsKHR(6, Queue) -> Status, Copy, Enqueue(Moves(OtherTransfer, Unknown));
        clEnqueueReleaseExternalMemObjectsKHR(6, Queue) -> Status, Copy, Enqueue(Moves(OtherTransfer, Unknown));
        clCreateSemaphoreWithPropertiesKHR(3, Context) -> Handle, Other;
        clRetainSemaphoreKHR(1, Other) -> Status, Other;
        clReleaseSemaphoreKHR(1, Other) -> Status, Other;
        clGetSemaphoreInfoKHR(5, Other) -> Status, Query;
        clEnqueueWaitSemaphoresKHR(7, Queue) -> Status, Work, Enqueue(Moves(Marker, Unknown));
        clEnqueueSignalSemaphoresKHR(7, Queue) -> Status, Work, Enqueue(Moves(Marker, Unknown));
        clCreateCommandBufferKHR(4, Other) -> Handle, Other, After(objects::command_buffer_created);
        clFinalizeCommandBufferKHR(1, CommandBuffer) -> Status, Work;
        clRetainCommandBufferKHR(1, CommandBuffer) -> Status, Other;
        clReleaseCommandBufferKHR(1, CommandBuffer) -> Status, Other;
        clGetCommandBufferInfoKHR(5, CommandBuffer) -> Status, Query;
        clEnqueueCommandBufferKHR(6, Other) -> Status, Launch, Enqueue(Batch);
        clCommandNDRangeKernelKHR(12, CommandBuffer) -> Status, Other;
        clCommandCopyBufferKHR(12, CommandBuffer) -> Status, Other;
        clCommandCopyBufferRectKHR(16, CommandBuffer) -> Status, Other;
        clCommandCopyBufferToImageKHR(12, CommandBuffer) -> Status, Other;
        clCommandCopyImageKHR(12, CommandBuffer) -> Status, Other;
        clCommandCopyImageToBufferKHR(12, CommandBuffer) -> Status, Other;
        clCommandFillBufferKHR(12, CommandBuffer) -> Status, Other;
        clCommandFillImageKHR(11, CommandBuffer) -> Status, Other;
        clCommandSVMMemcpyKHR(10, CommandBuffer) -> Status, Other;
        clCommandSVMMemFillKHR(11, CommandBuffer) -> Status, Other;
        clCommandBarrierWithWaitListKHR(7, CommandBuffer) -> Status, Other;
        clUpdateMutableCommandsKHR(4, CommandBuffer) -> Status, Other;
        clGetMutableCommandInfoKHR(5, Other) -> Status, Query;
        clRemapCommandBufferKHR(8, CommandBuffer) -> Handle, Other, After(objects::command_buffer_remapped);
    }
}}}

pub(super) use with_rows;
