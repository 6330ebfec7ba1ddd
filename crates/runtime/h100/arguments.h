// The good call of each function, for arguments.cu.

static void device_calls() {
    CALL(cudaChooseDevice, &n, room<cudaDeviceProp>());
    CALL(cudaDeviceCanAccessPeer, &n, Device{0}, Device{0});
    CALL(cudaDeviceDisablePeerAccess, Device{0});
    CALL(cudaDeviceEnablePeerAccess, Device{0}, Flags{0});
    CALL(cudaDeviceGetAttribute, &n, cudaDevAttrWarpSize, Device{0});
    WITH([] { cudaDeviceGetPCIBusId(text, 64, 0); }, cudaDeviceGetByPCIBusId, &n, (char *)text);
    CALL(cudaDeviceGetCacheConfig, room<cudaFuncCache>());
    CALL(cudaDeviceGetLimit, &z, cudaLimitStackSize);
    CALL(cudaDeviceGetP2PAttribute, &n, cudaDevP2PAttrAccessSupported, Device{0}, Device{0});
    CALL(cudaDeviceGetPCIBusId, (char *)text, Count{64}, Device{0});
    CALL(cudaDeviceGetSharedMemConfig, room<cudaSharedMemConfig>());
    CALL(cudaDeviceGetStreamPriorityRange, &n, &n);
    IMAGE(cudaDeviceGetTexture1DLinearMaxWidth, &z, &format, Device{0});
    CALL(cudaDeviceSetCacheConfig, cudaFuncCachePreferNone);
    CALL(cudaDeviceSetLimit, cudaLimitStackSize, Bytes{1024});
    CALL(cudaDeviceSetSharedMemConfig, cudaSharedMemBankSizeDefault);
    CALL(cudaDriverGetVersion, &n);
    CALL(cudaRuntimeGetVersion, &n);
    CALL(cudaGetDevice, &n);
    CALL(cudaGetDeviceCount, &n);
    CALL(cudaGetDeviceFlags, &u);
    CALL(cudaGetDeviceProperties, room<cudaDeviceProp>(), Device{0});
    CALL(cudaInitDevice, Device{0}, Flags{0}, Flags{cudaInitDeviceFlagsAreValid});
    CALL(cudaMemGetInfo, &z, &z);
    CALL(cudaSetDevice, Device{0});
    CALL(cudaSetDeviceFlags, Flags{0});
    CALL(cudaSetValidDevices, &n, Device{1});
}

static void memory_calls() {
    CALL(cudaFree, d);
    CALL(cudaFreeHost, pinned);
    CALL(cudaGetSymbolAddress, &p, symbol);
    CALL(cudaGetSymbolSize, &z, symbol);
    CALL(cudaHostAlloc, &p, Bytes{64}, Flags{0});
    CALL(cudaHostGetDevicePointer, &p, (void *)pinned, Flags{0});
    CALL(cudaHostGetFlags, &u, pinned);
    CALL(cudaHostRegister, (char *)host, Count{4096}, Flags{0});
    WITH(registered, cudaHostUnregister, (char *)host);
    CALL(cudaMalloc, &p, Bytes{64});
    CALL(cudaMalloc3D, room<cudaPitchedPtr>(), cudaExtent{16, 2, 2});
    CALL(cudaMallocHost, &p, Bytes{64});
    CALL(cudaMallocManaged, &p, Count{64}, Flags{cudaMemAttachGlobal});
    CALL(cudaMallocPitch, &p, &z, Bytes{64}, Count{2});
    WITH(unified, cudaMemAdvise, managed, Count{64}, cudaMemAdviseSetReadMostly, here);
    WITH(unified, cudaMemPrefetchAsync, managed, Count{64}, here, Flags{0}, s);
    WITH(unified, cudaStreamAttachMemAsync, s, (void *)managed, Bytes{0}, Flags{cudaMemAttachSingle});
    CALL(cudaPointerGetAttributes, room<cudaPointerAttributes>(), d);

    POOL(cudaDeviceGetDefaultMemPool, &pool2, Device{0});
    POOL(cudaDeviceGetMemPool, &pool2, Device{0});
    POOL(cudaDeviceSetMemPool, Device{0}, pool);
    POOL(cudaFreeAsync, pooled, s);
    POOL(cudaMallocAsync, &p, Bytes{64}, s);
    POOL(cudaMallocFromPoolAsync, &p, Bytes{64}, pool, s);
    POOL(cudaMemPoolCreate, &pool2, &pooling);
    POOL(cudaMemPoolDestroy, pool);
    POOL(cudaMemPoolGetAccess, room<cudaMemAccessFlags>(), pool, &reach.location);
    POOL(cudaMemPoolGetAttribute, pool, cudaMemPoolAttrReleaseThreshold, &z);
    POOL(cudaMemPoolSetAccess, pool, &reach, Count{1});
    POOL(cudaMemPoolSetAttribute, pool, cudaMemPoolAttrReleaseThreshold, &z);
    POOL(cudaMemPoolTrimTo, pool, Bytes{0});
}

#define BOTH(function, ...) IMAGE(function, __VA_ARGS__), IMAGE(function##Async, __VA_ARGS__, s)

static void copy_calls() {
    BOTH(cudaMemcpy, d, pinned, Bytes{16}, H2D);
    BOTH(cudaMemcpy2D, d, Count{16}, pinned, Bytes{16}, Bytes{16}, Bytes{2}, H2D);
    BOTH(cudaMemcpy2DFromArray, pinned, Count{16}, array, Bytes{0}, Bytes{0}, Bytes{16}, Count{2}, D2H);
    BOTH(cudaMemcpy2DToArray, array, Bytes{0}, Bytes{0}, pinned, Count{16}, Bytes{16}, Count{2}, H2D);
    BOTH(cudaMemcpy3D, &box);
    BOTH(cudaMemcpy3DPeer, &peers);
    BOTH(cudaMemcpyFromArray, pinned, array, Bytes{0}, Bytes{0}, Bytes{16}, D2H);
    BOTH(cudaMemcpyToArray, array, Bytes{0}, Bytes{0}, pinned, Bytes{16}, H2D);
    BOTH(cudaMemcpyFromSymbol, (void *)pinned, symbol, Bytes{16}, Bytes{0}, D2H);
    BOTH(cudaMemcpyToSymbol, symbol, (const void *)pinned, Bytes{16}, Bytes{0}, H2D);
    BOTH(cudaMemcpyPeer, d, Device{0}, d + 64, Device{0}, Bytes{16});
    BOTH(cudaMemset, d, 0, Bytes{16});
    BOTH(cudaMemset2D, d, Count{16}, 0, Bytes{16}, Bytes{2});
    BOTH(cudaMemset3D, box.dstPtr, 0, box.extent);
    IMAGE(cudaMemcpy2DArrayToArray, array, Bytes{0}, 0, array2, 0, Bytes{0}, Bytes{16}, Count{2}, D2D);
    IMAGE(cudaMemcpyArrayToArray, array, Bytes{0}, 0, array2, 0, Bytes{0}, Bytes{16}, D2D);
    static cudaMemcpyAttributes how = {cudaMemcpySrcAccessOrderStream};
    static size_t sixteen = 16;
    CALL(cudaMemcpyBatchAsync, (void *const *)&d, (const void *const *)&pinned, (const size_t *)&sixteen, Count{1}, &how, &z, Count{1}, s);
}

static void image_calls() {
    IMAGE(cudaArrayGetInfo, &format, room<cudaExtent>(), &u, array);
    IMAGE(cudaCreateSurfaceObject, &surface, &resource);
    IMAGE(cudaCreateTextureObject, &texture, &resource, &sampling, (cudaResourceViewDesc *)nullptr);
    IMAGE(cudaDestroySurfaceObject, Count{surface});
    IMAGE(cudaDestroyTextureObject, Count{texture});
    IMAGE(cudaFreeArray, array2);
    IMAGE(cudaFreeMipmappedArray, mipmap);
    IMAGE(cudaGetChannelDesc, &format, array);
    IMAGE(cudaGetMipmappedArrayLevel, &array2, mipmap, Flags{1});
    IMAGE(cudaGetSurfaceObjectResourceDesc, &resource, Count{surface});
    IMAGE(cudaGetTextureObjectResourceDesc, &resource, Count{texture});
    IMAGE(cudaGetTextureObjectTextureDesc, &sampling, Count{texture});
    IMAGE(cudaMalloc3DArray, &array, &format, cudaExtent{4, 4, 4}, Flags{0});
    IMAGE(cudaMallocArray, &array, &format, Count{4}, Bytes{4}, Flags{0});
    IMAGE(cudaMallocMipmappedArray, &mipmap, &format, cudaExtent{4, 4, 4}, Count{2}, Flags{0});
}

static void kernel_calls() {
    CALL(cudaFuncGetAttributes, room<cudaFuncAttributes>(), kernel);
    CALL(cudaFuncGetName, &name, kernel);
    CALL(cudaFuncGetParamInfo, kernel, Bytes{0}, &z, &z);
    CALL(cudaFuncSetAttribute, kernel, cudaFuncAttributePreferredSharedMemoryCarveout, Flags{50});
    CALL(cudaFuncSetCacheConfig, kernel, cudaFuncCachePreferNone);
    CALL(cudaFuncSetSharedMemConfig, kernel, cudaSharedMemBankSizeDefault);
    CALL(cudaGetFuncBySymbol, room<cudaFunction_t>(), kernel);
    CALL(cudaGetKernel, room<cudaKernel_t>(), kernel);
    CALL(cudaLaunchCooperativeKernel, kernel, dim3(1), dim3(1), (void **)arguments, Spoilable<size_t, 1 << 20>{0}, s);
    CALL(cudaLaunchKernel, kernel, dim3(1), dim3(1), (void **)arguments, Spoilable<size_t, 1 << 20>{0}, s);
    CALL(cudaLaunchKernelExC, &config, kernel, (void **)arguments);
    CALL(cudaOccupancyAvailableDynamicSMemPerBlock, &z, kernel, Count{1}, Count{32});
    CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor, &n, kernel, Count{32}, Bytes{0});
    CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, &n, kernel, Count{32}, Bytes{0}, Flags{0});
    WITH([] { config.gridDim = 2; }, cudaOccupancyMaxActiveClusters, &n, (const void *)paired, &config);
    WITH([] { config.gridDim = 2; }, cudaOccupancyMaxPotentialClusterSize, &n, (const void *)paired, &config);
}

static void stream_calls() {
    CALL(cudaEventCreate, &e2);
    CALL(cudaEventCreateWithFlags, &e2, Flags{0});
    CALL(cudaEventDestroy, e);
    CALL(cudaEventElapsedTime, &ms, e, e);
    CALL(cudaEventQuery, e);
    CALL(cudaEventRecord, e, s);
    CALL(cudaEventRecordWithFlags, e, s, Flags{0});
    CALL(cudaEventSynchronize, e);
    CALL(cudaLaunchHostFunc, s, &nothing, (char *)host);
    CALL(cudaStreamAddCallback, s, &told, (char *)host, Flags{0});
    WITH([] { cudaStreamCreate(&s2); }, cudaStreamCopyAttributes, s2, s);
    CALL(cudaStreamCreate, &s2);
    CALL(cudaStreamCreateWithFlags, &s2, Flags{0});
    CALL(cudaStreamCreateWithPriority, &s2, Flags{0}, Device{0});
    CALL(cudaStreamDestroy, s);
    CALL(cudaStreamGetAttribute, s, cudaLaunchAttributePriority, &attribute);
    CALL(cudaStreamGetDevice, s, &n);
    CALL(cudaStreamGetFlags, s, &u);
    CALL(cudaStreamGetId, s, &id);
    CALL(cudaStreamGetPriority, s, &n);
    CALL(cudaStreamSetAttribute, s, cudaLaunchAttributePriority, &attribute);
    CALL(cudaStreamSynchronize, s);
    CALL(cudaStreamWaitEvent, s, e, Flags{0});
    CALL(cudaThreadExchangeStreamCaptureMode, room<cudaStreamCaptureMode>());

    CALL(cudaStreamBeginCapture, s, cudaStreamCaptureModeRelaxed);
    GRAPH(cudaStreamBeginCaptureToGraph, s, g, &empty, (cudaGraphEdgeData *)nullptr, Count{1}, cudaStreamCaptureModeRelaxed);
    WITH(capturing, cudaStreamEndCapture, s, &g);
    WITH(capturing, cudaStreamGetCaptureInfo, s, room<cudaStreamCaptureStatus>(), &id, &g, room<const cudaGraphNode_t *>(), room<const cudaGraphEdgeData *>(), &z);
    WITH(capturing, cudaStreamIsCapturing, s, room<cudaStreamCaptureStatus>());
    WITH(capturing, cudaStreamUpdateCaptureDependencies, s, (cudaGraphNode_t *)nodes, (cudaGraphEdgeData *)nullptr, 0, Flags{0});
}

#define ADD(function, ...) GRAPH(function, &node, g, &empty, Count{1}, ##__VA_ARGS__)
#define SET(function, in_executable, ...) GRAPH(function, __VA_ARGS__), GRAPH(in_executable, x, __VA_ARGS__)

static cudaGraphNodeParams *any_node() {
    auto *parameters = room<cudaGraphNodeParams>();
    parameters->type = cudaGraphNodeTypeHost, parameters->host.fn = nothing;
    return parameters;
}

static void node_calls() {
    ADD(cudaGraphAddChildGraphNode, child);
    ADD(cudaGraphAddEmptyNode);
    ADD(cudaGraphAddEventRecordNode, e);
    ADD(cudaGraphAddEventWaitNode, e);
    ADD(cudaGraphAddHostNode, &calling);
    ADD(cudaGraphAddKernelNode, &launching);
    ADD(cudaGraphAddMemAllocNode, &allocating);
    ADD(cudaGraphAddMemcpyNode, &box);
    ADD(cudaGraphAddMemcpyNode1D, d, pinned, Bytes{16}, H2D);
    ADD(cudaGraphAddMemcpyNodeFromSymbol, (void *)pinned, symbol, Bytes{16}, Bytes{0}, D2H);
    ADD(cudaGraphAddMemcpyNodeToSymbol, symbol, (const void *)pinned, Bytes{16}, Bytes{0}, H2D);
    ADD(cudaGraphAddMemsetNode, &filling);
    WITH(allocated, cudaGraphAddMemFreeNode, &node, g2, &allocation, 1, allocating.dptr);
    GRAPH(cudaGraphAddNode, &node, g, &empty, (cudaGraphEdgeData *)nullptr, Count{1}, any_node());
    SET(cudaGraphEventRecordNodeSetEvent, cudaGraphExecEventRecordNodeSetEvent, record, e);
    SET(cudaGraphEventWaitNodeSetEvent, cudaGraphExecEventWaitNodeSetEvent, await, e);
    SET(cudaGraphHostNodeSetParams, cudaGraphExecHostNodeSetParams, call, &calling);
    SET(cudaGraphKernelNodeSetParams, cudaGraphExecKernelNodeSetParams, launch, &launching);
    SET(cudaGraphMemcpyNodeSetParams1D, cudaGraphExecMemcpyNodeSetParams1D, copy, d, (char *)host, Bytes{16}, H2D);
    SET(cudaGraphMemcpyNodeSetParamsToSymbol, cudaGraphExecMemcpyNodeSetParamsToSymbol, copy, symbol, (const void *)host, Bytes{16}, Bytes{0}, H2D);
    SET(cudaGraphMemsetNodeSetParams, cudaGraphExecMemsetNodeSetParams, fill, &filling);
    SET(cudaGraphNodeSetParams, cudaGraphExecNodeSetParams, call, any_node());
    GRAPH(cudaGraphMemcpyNodeSetParams, copy, &box);
    GRAPH(cudaGraphMemcpyNodeSetParamsFromSymbol, copy, (void *)host, symbol, Bytes{16}, Bytes{0}, D2H);
    GRAPH(cudaGraphExecChildGraphNodeSetParams, x, nested, child);
    GRAPH(cudaGraphChildGraphNodeGetGraph, nested, &g2);
    GRAPH(cudaGraphEventRecordNodeGetEvent, record, &e2);
    GRAPH(cudaGraphEventWaitNodeGetEvent, await, &e2);
    GRAPH(cudaGraphHostNodeGetParams, call, &calling);
    GRAPH(cudaGraphKernelNodeCopyAttributes, launch, launch);
    GRAPH(cudaGraphKernelNodeGetAttribute, launch, cudaLaunchAttributePriority, &attribute);
    GRAPH(cudaGraphKernelNodeGetParams, launch, &launching);
    GRAPH(cudaGraphKernelNodeSetAttribute, launch, cudaLaunchAttributePriority, &attribute);
    WITH(allocated, cudaGraphMemAllocNodeGetParams, allocation, &allocating);
    WITH(freed, cudaGraphMemFreeNodeGetParams, node, &p);
    GRAPH(cudaGraphMemcpyNodeGetParams, copy, &box);
    GRAPH(cudaGraphMemsetNodeGetParams, fill, &filling);
    GRAPH(cudaGraphNodeGetEnabled, x, launch, &u);
    GRAPH(cudaGraphNodeSetEnabled, x, launch, 1);
    GRAPH(cudaGraphNodeGetType, launch, room<cudaGraphNodeType>());
}

static void graph_calls() {
    GRAPH(cudaGraphAddDependencies, g, &empty, &fill, (cudaGraphEdgeData *)nullptr, Count{1});
    GRAPH(cudaGraphRemoveDependencies, g, &empty, &launch, (cudaGraphEdgeData *)nullptr, Count{1});
    GRAPH(cudaGraphClone, &g2, g);
    GRAPH(cudaGraphConditionalHandleCreate, room<cudaGraphConditionalHandle>(), g, 0, Flags{0});
    GRAPH(cudaGraphCreate, &g2, Flags{0});
    GRAPH(cudaGraphDebugDotPrint, g, "/dev/null", 0);
    GRAPH(cudaGraphDestroy, g);
    GRAPH(cudaGraphDestroyNode, fill);
    GRAPH(cudaGraphExecDestroy, x);
    GRAPH(cudaGraphExecGetFlags, x, &id);
    GRAPH(cudaGraphExecUpdate, x, g, room<cudaGraphExecUpdateResultInfo>());
    GRAPH(cudaGraphGetEdges, g, (cudaGraphNode_t *)nodes, (cudaGraphNode_t *)nodes, (cudaGraphEdgeData *)nullptr, &z);
    GRAPH(cudaGraphGetNodes, g, (cudaGraphNode_t *)nodes, &z);
    GRAPH(cudaGraphGetRootNodes, g, (cudaGraphNode_t *)nodes, &z);
    GRAPH(cudaGraphInstantiate, &x, g, Flags{0});
    GRAPH(cudaGraphInstantiateWithFlags, &x, g, Flags{0});
    GRAPH(cudaGraphInstantiateWithParams, &x, g, room<cudaGraphInstantiateParams>());
    GRAPH(cudaGraphLaunch, x, s);
    GRAPH(cudaGraphUpload, x, s);
    GRAPH(cudaGraphNodeFindInClone, &node, launch, g2);
    GRAPH(cudaGraphNodeGetDependencies, launch, (cudaGraphNode_t *)nodes, (cudaGraphEdgeData *)nullptr, &z);
    GRAPH(cudaGraphNodeGetDependentNodes, launch, (cudaGraphNode_t *)nodes, (cudaGraphEdgeData *)nullptr, &z);
    GRAPH(cudaGraphReleaseUserObject, child, object, Count{1});
    GRAPH(cudaGraphRetainUserObject, g, object, Count{1}, Flags{0});
    GRAPH(cudaUserObjectCreate, &object, (void *)host, &nothing, Count{1}, Flags{cudaUserObjectNoDestructorSync});
    GRAPH(cudaUserObjectRelease, object, Count{1});
    GRAPH(cudaUserObjectRetain, object, Count{1});
    CALL(cudaDeviceGetGraphMemAttribute, Device{0}, cudaGraphMemAttrUsedMemHigh, &z);
    CALL(cudaDeviceSetGraphMemAttribute, Device{0}, cudaGraphMemAttrUsedMemHigh, &z);
    CALL(cudaDeviceGraphMemTrim, Device{0});
}

static void list_calls() { device_calls(), memory_calls(), copy_calls(), image_calls(), kernel_calls(), stream_calls(), node_calls(), graph_calls(); }
