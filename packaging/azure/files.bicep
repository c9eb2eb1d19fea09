// The file server: a VM that exports one disk over NFS. `azburst-files setup` then adds `azsync serve`.

param location string
param subnetId string
param address string
param machinesPrefix string
param size string
param diskGigabytes int
param adminKey string
param packageProxy string

var admin = 'azburst-admin'

var cloudConfig = replace(
  replace(loadTextContent('files-cloud-config.yaml'), '@MACHINES@', machinesPrefix),
  '@PACKAGE_PROXY@',
  packageProxy
)

resource disk 'Microsoft.Compute/disks@2023-10-02' = {
  name: 'azburst-homes'
  location: location
  sku: { name: 'Premium_LRS' }
  properties: {
    creationData: { createOption: 'Empty' }
    diskSizeGB: diskGigabytes
    networkAccessPolicy: 'DenyAll'
    publicNetworkAccess: 'Disabled'
  }
}

resource keep 'Microsoft.Authorization/locks@2020-05-01' = {
  name: 'keep'
  scope: disk
  properties: { level: 'CanNotDelete', notes: 'It holds results that users may not have pulled.' }
}

resource nic 'Microsoft.Network/networkInterfaces@2023-11-01' = {
  name: 'azburst-files'
  location: location
  properties: {
    enableAcceleratedNetworking: true
    ipConfigurations: [
      {
        name: 'files'
        properties: { subnet: { id: subnetId }, privateIPAllocationMethod: 'Static', privateIPAddress: address }
      }
    ]
  }
}

resource server 'Microsoft.Compute/virtualMachines@2024-03-01' = {
  name: 'azburst-files'
  location: location
  properties: {
    hardwareProfile: { vmSize: size }
    networkProfile: { networkInterfaces: [{ id: nic.id }] }
    securityProfile: { securityType: 'TrustedLaunch', uefiSettings: { secureBootEnabled: true, vTpmEnabled: true } }
    storageProfile: {
      imageReference: { publisher: 'Canonical', offer: 'ubuntu-24_04-lts', sku: 'server', version: 'latest' }
      osDisk: { createOption: 'FromImage', managedDisk: { storageAccountType: 'StandardSSD_LRS' } }
      dataDisks: [
        { lun: 0, createOption: 'Attach', deleteOption: 'Detach', caching: 'ReadOnly', managedDisk: { id: disk.id } }
      ]
    }
    osProfile: {
      computerName: 'azburst-files'
      #disable-next-line adminusername-should-not-be-literal
      adminUsername: admin
      customData: base64(cloudConfig)
      linuxConfiguration: {
        disablePasswordAuthentication: true
        ssh: { publicKeys: [{ path: '/home/${admin}/.ssh/authorized_keys', keyData: adminKey }] }
      }
    }
  }
}

resource ready 'Microsoft.Compute/virtualMachines/runCommands@2024-03-01' = {
  parent: server
  name: 'ready'
  location: location
  properties: {
    source: { script: loadTextContent('files-ready.sh') }
    timeoutInSeconds: 1800
    treatFailureAsDeploymentFailure: true
  }
}
