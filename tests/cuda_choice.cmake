# Checks which GPUs cmake/Cuda.cmake builds for, with a script in the place of nvidia-smi. It needs a CUDA toolkit.
# Arguments: ROOT (the sources), FOLDER (for scratch files), and SETTINGS (a script that presets the cache).
cmake_minimum_required(VERSION 3.22)

file(REMOVE_RECURSE ${FOLDER})
file(WRITE ${FOLDER}/CMakeLists.txt
  "cmake_minimum_required(VERSION 3.22)\nproject(choice CXX)\ninclude(\"${ROOT}/cmake/Cuda.cmake\")\n")
set(ENV{PATH} "${FOLDER}:$ENV{PATH}")
unset(ENV{CUDAARCHS})

# Configures with the further arguments, while nvidia-smi runs `script`.
function(expect message script)
  file(WRITE ${FOLDER}/nvidia-smi "#!/bin/sh\n${script}\n")
  file(CHMOD ${FOLDER}/nvidia-smi PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  execute_process(COMMAND ${CMAKE_COMMAND} -S ${FOLDER} -B ${FOLDER}/build -C ${SETTINGS} ${ARGN}
    OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT output MATCHES "${message}")
    message(SEND_ERROR "With \"${script}\" and ${ARGN}, CMake did not say \"${message}\":\n${output}")
  endif()
endfunction()

set(afresh -UCMAKE_CUDA_ARCHITECTURES)
set(no_driver "echo 'NVML library version: 580.65' && exit 18")
expect("CPU only, because nvidia-smi finds no GPU.*-DLOCKSTEP_CUDA=ON" "${no_driver}" -DLOCKSTEP_CUDA=AUTO)
expect(" for 80-real, which this machine's" "echo 8.6 && echo 8.9" -DLOCKSTEP_CUDA=AUTO)
expect(" for 80-real, which this machine's" "${no_driver}" -DLOCKSTEP_CUDA=AUTO)
expect(" for 80-real;90, which this machine's" "echo 11.0 && echo 8.0" -DLOCKSTEP_CUDA=AUTO ${afresh})
# A toolkit before 12.8 has no machine code for Blackwell.
set(before_blackwell "CUDA 12\\.[0-7]\\.[0-9]+ for")
expect("( for 80-real;100-real;120-real|${before_blackwell} 80-real;90), which this machine's"
  "echo 12.1 && echo 10.3 && echo 8.0" -DLOCKSTEP_CUDA=AUTO ${afresh})
expect(" for 89-real\n" "echo 9.0" -DLOCKSTEP_CUDA=AUTO -DCMAKE_CUDA_ARCHITECTURES=89-real)
expect(" for 90-real\n" "${no_driver}" -DLOCKSTEP_CUDA=AUTO -DCMAKE_CUDA_ARCHITECTURES=90-real)
expect("(-real;80-real;90;100-real;120-real|${before_blackwell} 60-real;70-real;80-real;90)\n" "${no_driver}"
  -DLOCKSTEP_CUDA=ON ${afresh})

file(WRITE ${FOLDER}/old/nccl.h "#define NCCL_MAJOR 2\n#define NCCL_MINOR 16\n#define NCCL_PATCH 5\n")
expect("CPU only, because NCCL is 2.16 and 2.17 or later" "echo 9.0" -DLOCKSTEP_CUDA=AUTO -DNCCL_INCLUDE_DIR=${FOLDER}/old)
