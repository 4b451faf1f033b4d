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
expect(" for 80-real;90, which this machine's" "echo 12.0 && echo 8.0" -DLOCKSTEP_CUDA=AUTO ${afresh})
expect(" for 89-real\n" "echo 9.0" -DLOCKSTEP_CUDA=AUTO -DCMAKE_CUDA_ARCHITECTURES=89-real)
expect(" for 90-real\n" "${no_driver}" -DLOCKSTEP_CUDA=AUTO -DCMAKE_CUDA_ARCHITECTURES=90-real)
expect("-real;80-real;90\n" "${no_driver}" -DLOCKSTEP_CUDA=ON ${afresh})
