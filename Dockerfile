# docker build -t hnn-lightning .
# docker run --gpus all --shm-size 2g -v hnn-home:/home/hnn hnn-lightning -m dataset=willow core_steps=5,10

# torch-scatter has no wheel on PyPI. Building it needs the compiler of the major CUDA release
# that torch was built with.
FROM python:3.15 AS build
COPY --from=nvidia/cuda:13.0.1-devel-ubuntu24.04 /usr/local/cuda-13.0 /usr/local/cuda
RUN python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
WORKDIR /source
COPY constraints.txt .
RUN pip install --no-cache-dir -c constraints.txt torch numpy ninja setuptools wheel
ARG TORCH_CUDA_ARCH_LIST="7.5;8.0;8.6;9.0;10.0;12.0+PTX"
RUN FORCE_CUDA=1 pip install --no-cache-dir -c constraints.txt --no-build-isolation torch-scatter
COPY . .
RUN pip install --no-cache-dir -c constraints.txt ".[search,images,baselines]"

# torch brings its own CUDA libraries, and `docker run --gpus` the driver.
FROM python:3.15-slim
# torch compiles some operations with Triton on their first use, which needs gcc and Python.h.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home hnn
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
USER hnn
WORKDIR /home/hnn
ENTRYPOINT ["hnn-run"]
