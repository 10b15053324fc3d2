//! Every OpenCL function that we intercept. This one table makes the wrappers, the exports and
//! the names in the trace.
//!
//! A row reads: `name(arguments, type of the first) -> result, least level that records it, hook`.
//! A core function's row begins with its slot in the loader's dispatch table; the slots that are
//! left out are those of Direct3D. Numbers inside a hook are the positions of arguments.
//!
//! `function` expands the rows into names and numbers, which every file may use. `hooks` expands
//! them again into what runs at each call, and so only it depends on the files that the hooks are
//! in.

macro_rules! with_rows { ($expand:ident) => { $expand! {
    core {
          0 clGetPlatformIDs(3, Platform) -> Status, All;
          1 clGetPlatformInfo(5, Platform) -> Status, All;
          2 clGetDeviceIDs(5, Platform) -> Status, All;
          3 clGetDeviceInfo(5, Device) -> Status, All;
          4 clCreateContext(6, Platform) -> Handle, All, After(objects::context_created);
          5 clCreateContextFromType(5, Platform) -> Handle, All, After(objects::context_created);
          6 clRetainContext(1, Context) -> Status, All;
          7 clReleaseContext(1, Context) -> Status, All, Before(waits::before_context_release);
          8 clGetContextInfo(5, Context) -> Status, All, Before(waits::before_context_query);
          9 clCreateCommandQueue(4, Context) -> Handle, All, Around(queues::create);
         10 clRetainCommandQueue(1, Queue) -> Status, All;
         11 clReleaseCommandQueue(1, Queue) -> Status, All, Before(waits::before_queue_release);
         12 clGetCommandQueueInfo(5, Queue) -> Status, All, Around(waits::query_queue);
         13 clSetCommandQueueProperty(4, Queue) -> Status, All, Around(queues::set_property);
         14 clCreateBuffer(5, Context) -> Handle, Work;
         15 clCreateImage2D(8, Context) -> Handle, Work;
         16 clCreateImage3D(10, Context) -> Handle, Work;
         17 clRetainMemObject(1, Memory) -> Status, All;
         18 clReleaseMemObject(1, Memory) -> Status, Work;
         19 clGetSupportedImageFormats(6, Context) -> Status, All;
         20 clGetMemObjectInfo(5, Memory) -> Status, All;
         21 clGetImageInfo(5, Memory) -> Status, All;
         22 clCreateSampler(5, Context) -> Handle, All;
         23 clRetainSampler(1, Sampler) -> Status, All;
         24 clReleaseSampler(1, Sampler) -> Status, All;
         25 clGetSamplerInfo(5, Sampler) -> Status, All;
         26 clCreateProgramWithSource(5, Context) -> Handle, Work, After(kernels::source_loaded);
         27 clCreateProgramWithBinary(7, Context) -> Handle, Work, After(kernels::binary_loaded);
         28 clRetainProgram(1, Program) -> Status, All;
         29 clReleaseProgram(1, Program) -> Status, All;
         30 clBuildProgram(6, Program) -> Status, Work, Before(kernels::building);
         31 clUnloadCompiler(0, Platform) -> Status, All;
         32 clGetProgramInfo(5, Program) -> Status, All;
         33 clGetProgramBuildInfo(6, Program) -> Status, All;
         34 clCreateKernel(3, Program) -> Handle, All, After(kernels::created);
         35 clCreateKernelsInProgram(4, Program) -> Status, All, Around(create_kernels);
         36 clRetainKernel(1, Kernel) -> Status, All;
         37 clReleaseKernel(1, Kernel) -> Status, All;
         38 clSetKernelArg(4, Kernel) -> Status, All;
         39 clGetKernelInfo(5, Kernel) -> Status, All;
         40 clGetKernelWorkGroupInfo(6, Kernel) -> Status, All;
         41 clWaitForEvents(2, Events) -> Status, Work, After(waits::after_wait);
         42 clGetEventInfo(5, Event) -> Status, All, Around(waits::query_event);
         43 clRetainEvent(1, Event) -> Status, All;
         44 clReleaseEvent(1, Event) -> Status, All;
         45 clGetEventProfilingInfo(5, Event) -> Status, All, Around(queues::query_profiling);
         46 clFlush(1, Queue) -> Status, Work;
         47 clFinish(1, Queue) -> Status, Work, After(waits::after_finish);
         48 clEnqueueReadBuffer(9, Queue) -> Status, Work, MayBlock(2, Moves(DeviceToHost, Bytes(4)));
         49 clEnqueueWriteBuffer(9, Queue) -> Status, Work, MayBlock(2, Moves(HostToDevice, Bytes(4)));
         50 clEnqueueCopyBuffer(9, Queue) -> Status, Work, Enqueue(Moves(DeviceToDevice, Bytes(5)));
         51 clEnqueueReadImage(11, Queue) -> Status, Work, MayBlock(2, Moves(DeviceToHost, Pixels(1, 4)));
         52 clEnqueueWriteImage(11, Queue) -> Status, Work, MayBlock(2, Moves(HostToDevice, Pixels(1, 4)));
         53 clEnqueueCopyImage(9, Queue) -> Status, Work, Enqueue(Moves(DeviceToDevice, Pixels(1, 5)));
         54 clEnqueueCopyImageToBuffer(9, Queue) -> Status, Work, Enqueue(Moves(DeviceToDevice, Pixels(1, 4)));
         55 clEnqueueCopyBufferToImage(9, Queue) -> Status, Work, Enqueue(Moves(DeviceToDevice, Pixels(2, 5)));
         56 clEnqueueMapBuffer(10, Queue) -> Handle, Work, MayBlock(2, Maps(Bytes(5)));
         57 clEnqueueMapImage(12, Queue) -> Handle, Work, MayBlock(2, Maps(Pixels(1, 5)));
         58 clEnqueueUnmapMemObject(6, Queue) -> Status, Work, Enqueue(Unmaps(2));
         59 clEnqueueNDRangeKernel(9, Queue) -> Status, Work, Enqueue(Range);
         60 clEnqueueTask(5, Queue) -> Status, Work, Enqueue(Task);
         61 clEnqueueNativeKernel(10, Queue) -> Status, Work, Enqueue(Moves(WorkKind::Kernel, Unknown));
         62 clEnqueueMarker(2, Queue) -> Status, Work;
         63 clEnqueueWaitForEvents(3, Queue) -> Status, Work, After(waits::after_marker);
         64 clEnqueueBarrier(1, Queue) -> Status, Work;
         65 clGetExtensionFunctionAddress(1, Platform) -> Nothing, All, After(thunks::wrap_extension);
         66 clCreateFromGLBuffer(4, Context) -> Handle, All;
         67 clCreateFromGLTexture2D(6, Context) -> Handle, All;
         68 clCreateFromGLTexture3D(6, Context) -> Handle, All;
         69 clCreateFromGLRenderbuffer(4, Context) -> Handle, All;
         70 clGetGLObjectInfo(3, Memory) -> Status, All;
         71 clGetGLTextureInfo(5, Memory) -> Status, All;
         72 clEnqueueAcquireGLObjects(6, Queue) -> Status, Work, Enqueue(Moves(OtherTransfer, Unknown));
         73 clEnqueueReleaseGLObjects(6, Queue) -> Status, Work, Enqueue(Moves(OtherTransfer, Unknown));
         74 clGetGLContextInfoKHR(5, Platform) -> Status, All;
         81 clSetEventCallback(4, Event) -> Status, All;
         82 clCreateSubBuffer(5, Memory) -> Handle, Work;
         83 clSetMemObjectDestructorCallback(3, Memory) -> Status, All;
         84 clCreateUserEvent(2, Context) -> Handle, All;
         85 clSetUserEventStatus(2, Event) -> Status, All;
         86 clEnqueueReadBufferRect(14, Queue) -> Status, Work, MayBlock(2, Moves(DeviceToHost, Region(5)));
         87 clEnqueueWriteBufferRect(14, Queue) -> Status, Work, MayBlock(2, Moves(HostToDevice, Region(5)));
         88 clEnqueueCopyBufferRect(13, Queue) -> Status, Work, Enqueue(Moves(DeviceToDevice, Region(5)));
         89 clCreateSubDevicesEXT(5, Device) -> Status, All, Around(devices::partition);
         90 clRetainDeviceEXT(1, Device) -> Status, All;
         91 clReleaseDeviceEXT(1, Device) -> Status, All;
         92 clCreateEventFromGLsyncKHR(3, Context) -> Handle, All;
         93 clCreateSubDevices(5, Device) -> Status, All, Around(devices::partition);
         94 clRetainDevice(1, Device) -> Status, All;
         95 clReleaseDevice(1, Device) -> Status, All;
         96 clCreateImage(6, Context) -> Handle, Work;
         97 clCreateProgramWithBuiltInKernels(5, Context) -> Handle, Work, After(kernels::built_ins_loaded);
         98 clCompileProgram(9, Program) -> Status, Work, Before(kernels::building);
         99 clLinkProgram(9, Context) -> Handle, Work, After(kernels::linked);
        100 clUnloadPlatformCompiler(1, Platform) -> Status, All;
        101 clGetKernelArgInfo(6, Kernel) -> Status, All;
        102 clEnqueueFillBuffer(9, Queue) -> Status, Work, Enqueue(Moves(Fill, Bytes(5)));
        103 clEnqueueFillImage(8, Queue) -> Status, Work, Enqueue(Moves(Fill, Pixels(1, 4)));
        104 clEnqueueMigrateMemObjects(7, Queue) -> Status, Work, Enqueue(Moves(OtherTransfer, Objects(1, 2)));
        105 clEnqueueMarkerWithWaitList(4, Queue) -> Status, Work, After(waits::after_marker);
        106 clEnqueueBarrierWithWaitList(4, Queue) -> Status, Work, After(waits::after_marker);
        107 clGetExtensionFunctionAddressForPlatform(2, Platform) -> Nothing, All, After(thunks::wrap_extension);
        108 clCreateFromGLTexture(6, Context) -> Handle, All;
        119 clCreateFromEGLImageKHR(6, Context) -> Handle, All;
        120 clEnqueueAcquireEGLObjectsKHR(6, Queue) -> Status, Work, Enqueue(Moves(OtherTransfer, Unknown));
        121 clEnqueueReleaseEGLObjectsKHR(6, Queue) -> Status, Work, Enqueue(Moves(OtherTransfer, Unknown));
        122 clCreateEventFromEGLSyncKHR(4, Context) -> Handle, All;
        123 clCreateCommandQueueWithProperties(4, Context) -> Handle, All, Around(queues::create_with_properties);
        124 clCreatePipe(6, Context) -> Handle, Work;
        125 clGetPipeInfo(5, Memory) -> Status, All;
        126 clSVMAlloc(4, Context) -> Pointer, Work, After(memory::svm_allocated);
        127 clSVMFree(2, Context) -> Nothing, Work, Before(memory::freeing);
        128 clEnqueueSVMFree(8, Queue) -> Status, Work, Enqueue(FreesPointers);
        129 clEnqueueSVMMemcpy(8, Queue) -> Status, Work, MayBlock(1, CopiesPointers);
        130 clEnqueueSVMMemFill(8, Queue) -> Status, Work, Enqueue(Moves(Fill, Bytes(4)));
        131 clEnqueueSVMMap(8, Queue) -> Status, Work, MayBlock(1, MapsAt(3, Bytes(4)));
        132 clEnqueueSVMUnmap(5, Queue) -> Status, Work, Enqueue(Unmaps(1));
        133 clCreateSamplerWithProperties(3, Context) -> Handle, All;
        134 clSetKernelArgSVMPointer(3, Kernel) -> Status, All;
        135 clSetKernelExecInfo(4, Kernel) -> Status, All;
        136 clGetKernelSubGroupInfoKHR(8, Kernel) -> Status, All;
        137 clCloneKernel(2, Kernel) -> Handle, All, After(kernels::created);
        138 clCreateProgramWithIL(4, Context) -> Handle, Work, After(kernels::il_loaded);
        139 clEnqueueSVMMigrateMem(8, Queue) -> Status, Work, Enqueue(Moves(OtherTransfer, Unknown));
        140 clGetDeviceAndHostTimer(3, Device) -> Status, All;
        141 clGetHostTimer(2, Device) -> Status, All;
        142 clGetKernelSubGroupInfo(8, Kernel) -> Status, All;
        143 clSetDefaultDeviceCommandQueue(3, Context) -> Status, All;
        144 clSetProgramReleaseCallback(3, Program) -> Status, All;
        145 clSetProgramSpecializationConstant(4, Program) -> Status, All;
        146 clCreateBufferWithProperties(6, Context) -> Handle, Work;
        147 clCreateImageWithProperties(7, Context) -> Handle, Work;
        148 clSetContextDestructorCallback(3, Context) -> Status, All;
        149 clGetKernelSuggestedLocalWorkSize(6, Queue) -> Status, All;
    }

    // Early drafts of `cl_khr_command_buffer` have fewer arguments. Passing on a word that the
    // caller did not set, and that the driver does not read, is harmless.
    extensions {
        clHostMemAllocINTEL(5, Context) -> Handle, Work;
        clDeviceMemAllocINTEL(6, Context) -> Handle, Work, After(memory::usm_allocated);
        clSharedMemAllocINTEL(6, Context) -> Handle, Work, After(memory::usm_allocated);
        clMemFreeINTEL(2, Context) -> Status, Work, Before(memory::freeing);
        clMemBlockingFreeINTEL(2, Context) -> Status, Work, Before(memory::freeing);
        clGetMemAllocInfoINTEL(6, Context) -> Status, All;
        clSetKernelArgMemPointerINTEL(3, Kernel) -> Status, All;
        clSetKernelArgDevicePointerEXT(3, Kernel) -> Status, All;
        clSetKernelArgSVMPointerARM(3, Kernel) -> Status, All;
        clSetKernelExecInfoARM(4, Kernel) -> Status, All;
        clEnqueueMemcpyINTEL(8, Queue) -> Status, Work, MayBlock(1, CopiesPointers);
        clEnqueueMemFillINTEL(8, Queue) -> Status, Work, Enqueue(Moves(Fill, Bytes(4)));
        clEnqueueMemsetINTEL(7, Queue) -> Status, Work, Enqueue(Moves(Fill, Bytes(3)));
        clEnqueueMigrateMemINTEL(7, Queue) -> Status, Work, Enqueue(Moves(OtherTransfer, Bytes(2)));
        clEnqueueMemAdviseINTEL(7, Queue) -> Status, Work, Enqueue(Moves(Marker, Unknown));
        clEnqueueNDCountKernelINTEL(9, Queue) -> Status, Work, Enqueue(Groups);
        clGetDeviceGlobalVariablePointerINTEL(5, Device) -> Status, All;
        clGetKernelSuggestedLocalWorkSizeINTEL(6, Queue) -> Status, All;
        clCreateBufferWithPropertiesINTEL(6, Context) -> Handle, Work;
        clGetKernelSuggestedLocalWorkSizeKHR(6, Queue) -> Status, All;
        clCreateCommandQueueWithPropertiesKHR(4, Context) -> Handle, All, Around(queues::create_with_properties);
        clCreateProgramWithILKHR(4, Context) -> Handle, Work, After(kernels::il_loaded);
        clEnqueueMigrateMemObjectEXT(7, Queue) -> Status, Work, Enqueue(Moves(OtherTransfer, Objects(1, 2)));
        clEnqueueAcquireExternalMemObjectsKHR(6, Queue) -> Status, Work, Enqueue(Moves(OtherTransfer, Unknown));
        clEnqueueReleaseExternalMemObjectsKHR(6, Queue) -> Status, Work, Enqueue(Moves(OtherTransfer, Unknown));
        clCreateSemaphoreWithPropertiesKHR(3, Context) -> Handle, All;
        clRetainSemaphoreKHR(1, Other) -> Status, All;
        clReleaseSemaphoreKHR(1, Other) -> Status, All;
        clGetSemaphoreInfoKHR(5, Other) -> Status, All;
        clEnqueueWaitSemaphoresKHR(7, Queue) -> Status, Work, Enqueue(Moves(Marker, Unknown));
        clEnqueueSignalSemaphoresKHR(7, Queue) -> Status, Work, Enqueue(Moves(Marker, Unknown));
        clCreateCommandBufferKHR(4, Other) -> Handle, All, After(objects::command_buffer_created);
        clFinalizeCommandBufferKHR(1, CommandBuffer) -> Status, Work;
        clRetainCommandBufferKHR(1, CommandBuffer) -> Status, All;
        clReleaseCommandBufferKHR(1, CommandBuffer) -> Status, All;
        clGetCommandBufferInfoKHR(5, CommandBuffer) -> Status, All;
        clEnqueueCommandBufferKHR(6, Other) -> Status, Work, Enqueue(Batch);
        clCommandNDRangeKernelKHR(12, CommandBuffer) -> Status, All;
        clCommandCopyBufferKHR(12, CommandBuffer) -> Status, All;
        clCommandCopyBufferRectKHR(16, CommandBuffer) -> Status, All;
        clCommandCopyBufferToImageKHR(12, CommandBuffer) -> Status, All;
        clCommandCopyImageKHR(12, CommandBuffer) -> Status, All;
        clCommandCopyImageToBufferKHR(12, CommandBuffer) -> Status, All;
        clCommandFillBufferKHR(12, CommandBuffer) -> Status, All;
        clCommandFillImageKHR(11, CommandBuffer) -> Status, All;
        clCommandSVMMemcpyKHR(10, CommandBuffer) -> Status, All;
        clCommandSVMMemFillKHR(11, CommandBuffer) -> Status, All;
        clCommandBarrierWithWaitListKHR(7, CommandBuffer) -> Status, All;
        clUpdateMutableCommandsKHR(4, CommandBuffer) -> Status, All;
        clGetMutableCommandInfoKHR(5, Other) -> Status, All;
        clRemapCommandBufferKHR(8, CommandBuffer) -> Handle, All, After(objects::command_buffer_remapped);
    }
}}}

pub(super) use with_rows;
